// Which path each pair takes, and that data really crosses it.
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/descriptor.hpp"
#include "ringfold/communicator.hpp"
#include "tests/cuda/ipc/harness.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;

// Expects every pair on `usual`, except ranks 0 and 1 on `first_pair`.
void expect_paths(Member& me, Path first_pair, Path usual) {
  const auto backend = me.prepare();
  for (int peer = 0; peer < me.size; ++peer) {
    if (peer == me.rank) continue;
    EXPECT(backend->path_to(peer) == (peer + me.rank == 1 ? first_pair : usual));
  }
  EXPECT(backend->topology().slowest == std::max(first_pair, usual));
  me.trade(*backend);
}

TEST_CASE("ranks store into each other's device memory") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  const int gpus = GENERATE(1, 2, 4);
  CHECK(run_members("native_atomics=0", 4, kind, [&](Member& me) {
          me.setup.device = me.rank % gpus;
          CUDA(cudaSetDevice(7));
          // The second time, peer access is already enabled.
          for (int time = 0; time < 2; ++time) expect_paths(me, Path::peer, Path::peer);
          int current = 0;
          CUDA(cudaGetDevice(&current));
          EXPECT(current == 7);
          EXPECT(cudaPeekAtLastError() == cudaSuccess);
        }) == kNoFailures);
}

TEST_CASE("a pair is staged if peer access is absent, or loses stores, in either direction") {
  const Ranks kind = GENERATE(from_range(kBothKinds));
  const char* machine =
      GENERATE("access:0:1=0", "access:1:0=0", "loses_writes:0:1=1", "loses_writes:1:0=1");
  CAPTURE(kind, machine);
  CHECK(run_members(machine, 3, kind,
                    [](Member& me) { expect_paths(me, Path::staged, Path::peer); }) == kNoFailures);
}

TEST_CASE("threads of several processes reach each other", kOfProcesses) {
  const bool access = GENERATE(true, false);
  const sim::ScopedMachine machine(access ? "access=1" : "access=0");
  Table table;
  CHECK(run_ranks(2, Ranks::processes, [&](int process) {
          const std::string failures = run_ranks(3, Ranks::threads, [&](int thread) {
            Member me(table, 2 * thread + process, 6);
            me.setup.device = me.rank % 4;
            const auto backend = me.prepare();
            EXPECT(backend->topology().slowest == (access ? Path::peer : Path::staged));
            me.trade(*backend);
          });
          if (!failures.empty()) throw std::runtime_error(failures);
        }) == kNoFailures);
}

TEST_CASE("GPUs are found by UUID, whatever each process calls them", kOfProcesses) {
  // Ranks 0 and 1 both say device 0, and mean GPUs 3 and 5, between which access is lacking.
  const auto visible = GENERATE(std::array{"3,5,6", "5,3", "5,3,6"}, std::array{"3", "5", "0,1,6"});
  CHECK(run_members("access:3:5=0", 3, Ranks::processes, [&](Member& me) {
          setenv("CUDA_VISIBLE_DEVICES", visible[me.rank], 1);
          me.setup.device = me.rank == 2 ? 2 : 0;
          expect_paths(me, Path::staged, Path::peer);
        }) == kNoFailures);
}

TEST_CASE("the ring follows the best links, and all ranks agree on it") {
  std::string machine = "performance_rank=2";
  const std::vector<int> ring = {0, 2, 4, 1, 3};
  for (std::size_t i = 0; i < ring.size(); ++i) {
    machine += fmt::format(",performance_rank:{0}:{1}=0,performance_rank:{1}:{0}=0", ring[i],
                           ring[(i + 1) % ring.size()]);
  }
  CHECK(run_members(machine, 5, kDefaultRanks, [&](Member& me) {
          EXPECT(me.open()->topology().ring == ring);
        }) == kNoFailures);
  CHECK(run_members("access:0:1=0", 4, kDefaultRanks, [](Member& me) {
          EXPECT(me.open()->topology().ring == std::vector{0, 2, 1, 3});
        }) == kNoFailures);
}

TEST_CASE("ranks that share a GPU share its blocks, and are neighbours in the ring", kOfProcesses) {
  CHECK(run_members("", 4, Ranks::processes, [](Member& me) {
          setenv("CUDA_VISIBLE_DEVICES", me.rank % 2 == 0 ? "1" : "2", 1);
          me.setup.device = kCurrentDevice;
          const auto backend = me.open();
          EXPECT(backend->topology().geometry.blocks == 2);
          EXPECT(backend->topology().ring == std::vector{0, 2, 1, 3});
        }) == kNoFailures);
}

TEST_CASE("ranks of other hosts get zeroed wires to the proxy, on the channels that plans use") {
  CHECK(run_members("", 3, kDefaultRanks, [](Member& me) {
          me.setup.hosts = {4, 9, 4};
          const auto backend = me.open();
          device::Routine routine{detail::Collective::barrier};
          if (me.rank < 2) {
            const auto other = detail::peer(1 - me.rank);
            routine.plan.lanes = {{2, {{{detail::input(0)}, {other}, {0}}}}};
          }
          backend->connect({&routine, 1});

          const device::Topology& topology = backend->topology();
          EXPECT(topology.slowest == Path::proxied && topology.slowest_local == Path::peer);
          EXPECT(topology.ring == std::vector{0, 2, 1});
          EXPECT(topology.geometry.small_bytes == 0);
          std::string wires;
          for (const device::Wire& wire : backend->proxied_wires()) {
            wires += fmt::format("{}:{} ", wire.peer, wire.channel);
            for (std::byte* end : {wire.inbox, wire.outbox}) {
              backend->require_device_memory("a wire", end);
              // Filling each end shows that none overlaps another.
              const auto bytes = static_cast<std::ptrdiff_t>(topology.geometry.end_bytes());
              EXPECT(std::count(end, end + bytes, std::byte{}) == bytes);
              std::fill_n(end, bytes, std::byte{1});
            }
          }
          EXPECT(wires == std::array{"1:2 1:4 ", "0:2 0:4 2:4 ", "1:4 "}[me.rank]);
          me.trade(*backend);
        }) == kNoFailures);
}

TEST_CASE("the setup limits the paths, and a pair with none is an error that says why") {
  CHECK(run_members("loses_writes:1:2=1", 3, kDefaultRanks, [](Member& me) {
          me.setup.world_ranks = {10, 11, 12};
          for (const Path only : {Path::staged, Path::proxied}) {
            me.setup.best = me.setup.worst = only;
            expect_paths(me, only, only);
          }
          me.setup.best = me.setup.worst = Path::peer;
          expect_error(ErrorCode::unsupported,
                       "ranks 11 and 12: no peer access: a kernel's store did not arrive",
                       [&] { me.open(); });
          me.setup.worst = Path::staged;
          me.setup.hosts = {0, 0, 1};
          expect_error(ErrorCode::unsupported, "ranks 10 and 12: they are on different hosts",
                       [&] { me.open(); });
          me.setup.worst = me.rank == 1 ? Path::staged : Path::proxied;
          expect_error(ErrorCode::mismatch, "different paths", [&] { me.open(); });
        }) == kNoFailures);
}

TEST_CASE("a process that cannot share memory is reached through the proxy", kOfProcesses) {
  CHECK(run_members("", 2, Ranks::processes, [](Member& me) {
          const rlimit small{64 << 20, 64 << 20};
          if (me.rank == 1) EXPECT(setrlimit(RLIMIT_FSIZE, &small) == 0);
          expect_paths(me, Path::proxied, Path::proxied);
          me.setup.worst = Path::staged;
          expect_error(ErrorCode::unsupported, "ulimit -f", [&] { me.open(); });
        }) == kNoFailures);
}

TEST_CASE("a fallback is logged once, with its reason", kOfProcesses) {
  const detail::Descriptor log(memfd_create("log", MFD_CLOEXEC));
  CHECK(run_members("access=0", 3, Ranks::processes, [&](Member& me) {
          dup2(log.get(), STDERR_FILENO);
          me.setup.log = detail::Log(detail::LogLevel::warn, me.rank);
          me.prepare();
        }) == kNoFailures);
  std::ifstream file(fmt::format("/proc/self/fd/{}", log.get()));
  CHECK(std::string(std::istreambuf_iterator<char>(file), {}) ==
        "ringfold[0]: warning: the devices of ranks 0 and 1 (one of 3 such pairs) take a slower "
        "path, with no peer access: one GPU cannot address the other's memory\n");
}

TEST_CASE("a buffer in the wrong place is refused, saying where it is") {
  const sim::ScopedMachine machine;
  const auto backend = prepare_alone(1);
  const device::DeviceMemory other = device::allocate_device(64, "a test");
  const device::PinnedMemory pinned = device::allocate_pinned(64, "a test");
  void* start = nullptr;
  CUDA(cudaMallocManaged(&start, 64));
  const device::DeviceMemory managed(static_cast<std::byte*>(start));
  const device::DeviceMemory own = [] {
    const device::OnDevice on(1);
    return device::allocate_device(64, "a test");
  }();
  const std::byte ordinary{};

  for (const std::byte* data : {own.get() + 63, pinned.get(), managed.get()}) {
    CHECK_NOTHROW(backend->require_device_memory("the input", data));
  }
  for (const void* data : std::array<const void*, 3>{&ordinary, pinned.get(), managed.get()}) {
    CHECK_NOTHROW(backend->require_host_memory("the input", data));
  }
  expect_error(ErrorCode::invalid_argument, "the input is ordinary host memory",
               [&] { backend->require_device_memory("the input", &ordinary); });
  expect_error(ErrorCode::invalid_argument, "memory of device 0, and this rank uses device 1",
               [&] { backend->require_device_memory("the input", other.get()); });
  expect_error(ErrorCode::invalid_argument, "the output is device memory",
               [&] { backend->require_host_memory("the output", own.get()); });
}

}  // namespace
}  // namespace ringfold::test
