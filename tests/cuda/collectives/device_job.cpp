#include "tests/cuda/collectives/device_job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

std::string run_apart(const Job& job, const std::function<void(int)>& body) {
  const std::string report = run_ranks(1, Ranks::processes, [&](int) {
    set_up_platform(job.kind);
    if (job.set_up) job.set_up();
    const std::string failures = run_ranks(job.ranks, job.kind, body);
    if (!failures.empty()) throw std::runtime_error(failures);
  });
  // The job's own process is no rank.
  constexpr std::string_view kRelayed = "rank 0 threw: ";
  if (!report.starts_with(kRelayed)) return report.empty() ? "" : "the job, as " + report;
  return report.substr(kRelayed.size(), report.size() - kRelayed.size() - 1);
}

void require_success(const Job& job, const std::function<std::string()>& run) {
  if (!has_device()) return;
  INFO(fmt::format("{} {} over {}, seed {}", job.ranks,
                   job.kind == Ranks::threads ? "threads" : "processes", job.path.name, seed()));
  const std::string failures = run();
  INFO(failures);
  REQUIRE(failures.empty());
}

void expect_path(const Job& job, std::string_view reported, int devices) {
  std::string wanted = job.ranks == 1 ? "none" : job.path.name;
  // Real devices need not be able to reach each other.
  if (!kSimulated && devices > 1 && wanted.starts_with("cuda_ipc") &&
      reported.find("host_staging") != std::string::npos) {
    return;
  }
  expect(reported == wanted, fmt::format("the path {}, got {}", wanted, reported), __FILE__,
         __LINE__);
}

}  // namespace

Path each_path() { return GENERATE(kPeerAccess, kHostStaging, kProxy); }

std::string run_device_job(const Job& job, const std::function<void(Gpu&)>& body) {
  MemoryStore store;
  SharedCount meeting;
  SharedCount through;
  return run_apart(job, [&](int rank) {
    Options options = on_loopback(job.options);
    options.transport = job.path.setting;
    if (job.path.host_of != nullptr) options.host_id = std::to_string(job.path.host_of(rank));
    int devices = 0;
    EXPECT_CUDA(cudaGetDeviceCount(&devices));
    devices = std::min(devices, job.devices);
    Gpu gpu(Context::from_store(store, rank, job.ranks, options).world(), rank % devices, job.bytes,
            meeting);
    try {
      if (job.prepared) {
        gpu.world.prepare_device();
        expect_path(job, gpu.world.barrier(gpu.on_stream()).transport, devices);
        gpu.drain();
        gpu.world.check();
      }
      gpu.earlier_calls = gpu.calls();
      gpu.meet();
      body(gpu);
    } catch (const std::exception& error) {
      // Spares the others their timeouts.
      through.add();
      if (gpu.world) gpu.world.abort(error.what());
      throw;
    }
    through.add();
    if (job.ranks_stay) through.reach(job.ranks);
  });
}

void check_device_job(const Job& job, const std::function<void(Gpu&)>& body) {
  require_success(job, [&] { return run_device_job(job, body); });
}

void check_bare_ranks(const Job& job, const std::function<void(int)>& body) {
  require_success(job, [&] { return run_apart(job, body); });
}

}  // namespace ringfold::test
