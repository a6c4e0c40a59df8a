// Whatever goes wrong while ranks prepare, all of them hear of it and nothing is left behind.
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>

#include "tests/cuda/ipc/harness.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::vector<std::string> gather(const Member& me, const std::string& own) {
  return me.setup.gather([&] { return own; });
}

TEST_CASE("a missing driver or device is a named error on all ranks") {
  CHECK(run_members("driver=0", 2, kDefaultRanks, [](Member& me) {
          expect_error(ErrorCode::unsupported, "no CUDA driver", [&] { me.open(); });
        }) == kNoFailures);
  CHECK(run_members("", 2, Ranks::processes, [](Member& me) {
          if (me.rank == 1) setenv("CUDA_VISIBLE_DEVICES", "", 1);
          const auto open = [&] { me.open(); };
          EXPECT(expect_error(ErrorCode::unsupported, "no CUDA device", open).culprit() == 1);
        }) == kNoFailures);
  CHECK(run_members("devices=2", 3, kDefaultRanks, [](Member& me) {
          expect_error(ErrorCode::invalid_argument, "no CUDA device 2: this process sees 2",
                       [&] { me.open(); });
        }) == kNoFailures);
}

TEST_CASE("too many ranks, in all or on one GPU, are an error") {
  CHECK(run_members("multiprocessors=2", 3, kDefaultRanks, [](Member& me) {
          me.setup.device = 0;
          expect_error(ErrorCode::unsupported, "3 ranks share a GPU on which only 2 blocks",
                       [&] { me.open(); });
          me.setup.hosts.resize(device::kMaxRanks + 1);
          expect_error(ErrorCode::unsupported, "this one has 257", [&] { me.open(); });
        }) == kNoFailures);
}

TEST_CASE("plans that disagree about their channels are an error") {
  CHECK(run_members("", 2, kDefaultRanks, [](Member& me) {
          device::Routine routine{detail::Collective::barrier};
          const auto other = detail::peer(1 - me.rank);
          routine.plan.lanes = {{me.rank, {{{detail::input(0)}, {other}, {0}}}}};
          expect_error(ErrorCode::mismatch, "different channels", [&] {
            me.open()->connect({&routine, 1});
          });
        }) == kNoFailures);
}

TEST_CASE("a device that is out of memory fails all ranks, which can then try again") {
  // Too little to prove the paths, for the mailboxes, and for the executor.
  const std::size_t spare = GENERATE(1 << 20, 3 << 20, 4 << 20);
  CHECK(run_members("memory=16777216", 3, kDefaultRanks, [&](Member& me) {
          void* hog = nullptr;
          if (me.rank == 0) CUDA(cudaMalloc(&hog, (16 << 20) - spare));
          const auto prepare = [&] { me.prepare(); };
          EXPECT(expect_error(ErrorCode::out_of_memory, "device memory", prepare).culprit() == 0);
          CUDA(cudaFree(hog));
          me.meet();
          EXPECT(sim::live_objects() == sim::LiveObjects{});
          me.trade(*me.prepare());
        }) == kNoFailures);
}

// The runtime calls of one prepare() on rank 1, as "function count" pairs.
std::string calls_to_prepare(const Member& me) {
  std::map<std::string, std::uint64_t> before;
  for (const std::string& function : sim::called_functions(sim::Callers::this_thread)) {
    before[function] = sim::calls(function, sim::Callers::this_thread);
  }
  const auto backend = me.prepare();
  std::string calls;
  for (const std::string& function : sim::called_functions(sim::Callers::this_thread)) {
    const std::uint64_t count = sim::calls(function, sim::Callers::this_thread) - before[function];
    calls += fmt::format("{} {} ", function, count);
  }
  return gather(me, calls)[1];
}

// Returns whether prepare() threw.
bool prepare_despite(const Member& me, const std::string& function, int nth, cudaError_t error) {
  const std::size_t streams = sim::live_objects().streams;
  me.meet();
  if (me.rank == 1) sim::fail_call(function, nth, error, sim::Callers::this_thread);
  std::unique_ptr<Backend> backend;
  std::string outcome;
  try {
    backend = me.prepare();
    outcome = fmt::format("path {}", static_cast<int>(backend->path_to(1 - me.rank)));
  } catch (const Error& thrown) {
    EXPECT(thrown.culprit() == 1);
    EXPECT((thrown.code() == ErrorCode::out_of_memory) == (error == cudaErrorMemoryAllocation));
    outcome = thrown.what();
  }
  EXPECT(gather(me, outcome)[1 - me.rank] == outcome);
  EXPECT(cudaPeekAtLastError() == cudaSuccess);

  const bool threw = !backend;
  if (!threw) {
    if (backend->path_to(1 - me.rank) != me.setup.best || long_run()) me.trade(*backend);
    backend.reset();
    me.settle();
  }
  sim::LiveObjects left = sim::live_objects();
  if (function == "cudaStreamDestroy") left.streams = streams;
  EXPECT(left == sim::LiveObjects{.streams = streams});
  CUDA(cudaSetDevice(0));
  return threw;
}

TEST_CASE("each runtime call fails in turn, and all ranks fall back or fail alike") {
  const Path best = GENERATE(Path::peer, Path::staged, Path::proxied);
  // Only other processes make the calls for IPC, and only threads those for peer access.
  const Ranks kind = GENERATE(from_range(kBothKinds));
  if (kSanitized && kind != kDefaultRanks) return;
  CAPTURE(best, kind);
  CHECK(run_members("devices=2", 2, kind, [&](Member& me) {
          me.setup.best = best;
          std::istringstream calls(calls_to_prepare(me));
          me.settle();
          const std::ptrdiff_t descriptors = open_descriptors();
          int errors = 0;
          std::string function;
          for (int count = 0; calls >> function >> count;) {
            const bool allocates = function == "cudaMalloc" || function.starts_with("cudaHost");
            for (int nth = 1; nth <= count; ++nth) {
              try {
                errors += prepare_despite(me, function, nth, cudaErrorUnknown);
                if (allocates)
                  EXPECT(prepare_despite(me, function, nth, cudaErrorMemoryAllocation));
              } catch (const std::exception& error) {
                throw std::logic_error(fmt::format("{} call {}: {}", function, nth, error.what()));
              }
            }
          }
          EXPECT(errors >= 20);
          if (kind == Ranks::processes) EXPECT(open_descriptors() == descriptors);
        }) == kNoFailures);
}

TEST_CASE("a group is prepared and ended while another thread captures a graph") {
  const sim::ScopedMachine machine;
  const device::OwnedStream stream = device::make_stream();
  CUDA(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  Table table;
  CHECK(run_ranks(2, Ranks::threads, [&](int rank) { Member(table, rank, 2).prepare(); }) ==
        kNoFailures);
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess);
  CUDA(cudaGraphDestroy(graph));
  CHECK(sim::live_objects() == sim::LiveObjects{.streams = 1});
}

}  // namespace
}  // namespace ringfold::test
