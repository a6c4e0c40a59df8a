#include "bench/rig.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "bench/sweep.hpp"
#include "failure.hpp"

namespace ringfold::cli {
namespace {

using Sharing = GpuSetup::Sharing;

// Each rank's text, cut if it is very long.
std::vector<std::string> from_all(Communicator& world, const std::string& text) {
  using Record = std::array<char, 512>;
  Record own{};
  text.copy(own.data(), own.size() - 1);
  std::vector<Record> records(world.size());
  world.all_gather(std::span(&own, 1), records);
  std::vector<std::string> texts;
  texts.reserve(records.size());
  for (const Record& record : records) texts.emplace_back(record.data());
  return texts;
}

std::vector<int> from_all(Communicator& world, int value) {
  std::vector<int> values(world.size());
  world.all_gather(std::span(&value, 1), values);
  return values;
}

std::string host_name() {
  std::array<char, 256> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) throw system_failure("gethostname");
  return name.data();
}

GpuSetup survey(Communicator& world, const std::vector<std::string>& hosts, const Gpu& own) {
  const auto names = from_all(world, own.name);
  const auto uuids = from_all(world, own.uuid);
  const auto indices = from_all(world, own.index);
  const auto visible = from_all(world, own.visible);
  const auto drivers = from_all(world, own.driver);
  const auto processes = from_all(world, ::getpid());
  GpuSetup setup;
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    setup.seats.push_back(
        {hosts[rank], {names[rank], uuids[rank], indices[rank], visible[rank], drivers[rank]}});
    for (std::size_t other = 0; other < rank; ++other) {
      if (uuids[other] != uuids[rank]) continue;
      const bool threads = processes[other] == processes[rank] && hosts[other] == hosts[rank];
      setup.sharing = std::max(setup.sharing, threads ? Sharing::threads : Sharing::processes);
    }
  }
  return setup;
}

// Empty if nothing in the job or the sweep stands in the way.
std::string obstacle_to_nccl(const GpuSetup& setup, const Sweep& sweep) {
  if (sweep.nccl_file == "off") return "--nccl is off";
  if (!Nccl::has(sweep.collective)) return fmt::format("it has no {}", sweep.collective.name);
  if (setup.seats.size() < 2) return "there is only one rank";
  if (setup.sharing != Sharing::none) return "it needs a GPU for each rank";
  return "";
}

// Collective. The failure of the first rank on which `step` failed; empty if there is none.
std::string first_failure(Communicator& world, const std::function<void()>& step) {
  std::string own;
  try {
    step();
  } catch (const Failure& failure) {
    own = failure.what();
  }
  for (const std::string& failure : from_all(world, own)) {
    if (!failure.empty()) return failure;
  }
  return "";
}

// Collective. Returns why not all ranks have it, or else nothing.
std::string start_nccl(Communicator& world, const Sweep& sweep, std::unique_ptr<Nccl>& nccl) {
  Nccl::Id id{};
  std::string failure = first_failure(world, [&] {
    nccl = std::make_unique<Nccl>(sweep.nccl_file.value_or("libnccl.so.2"));
    if (nccl->is_own_adapter() && !sweep.nccl_file) {
      throw Failure(nccl->path() + " is ringfold's own adapter; name NVIDIA's with --nccl");
    }
    if (world.rank() == 0) id = nccl->make_id();
  });
  if (failure.empty()) {
    world.broadcast(id, 0);
    failure = first_failure(world, [&] { nccl->connect(id, world.rank(), world.size()); });
  }
  if (!failure.empty() && sweep.nccl_file) throw usage_error("--nccl: " + failure);
  return failure;
}

}  // namespace

void Rig::set_up(std::span<const Context> contexts, const Sweep& sweep) {
  if (!sweep.on_gpu) {
    device = open_cpu(sweep.from_allocator);
    return;
  }
  Communicator world = contexts.front().world();
  const std::string host = host_name();
  const std::vector<std::string> hosts = from_all(world, host);
  const auto local_rank = std::count(hosts.begin(), hosts.begin() + world.rank(), host);
  OpenGpu opened = open_cuda(static_cast<int>(local_rank), sweep.graph_replays.has_value());
  device = std::move(opened.device);
  gpus = survey(world, hosts, opened.gpu);
  for (const Context& context : contexts) context.world().prepare_device(opened.gpu.index);

  gpus->why_no_nccl = obstacle_to_nccl(*gpus, sweep);
  if (gpus->why_no_nccl.empty()) gpus->why_no_nccl = start_nccl(world, sweep, nccl);
  if (!gpus->why_no_nccl.empty()) {
    nccl.reset();
    return;
  }
  gpus->nccl_name = nccl->name();
  gpus->nccl_path = nccl->path();
}

}  // namespace ringfold::cli
