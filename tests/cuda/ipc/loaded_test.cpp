// The simulated module, as the library loads it.
#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

#include "tests/cuda/ipc/harness.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"

namespace ringfold::test {
namespace {

namespace device = detail::device;

void use_simulated_module() { setenv("RINGFOLD_MODULE_PATH", RINGFOLD_SIMULATED_MODULES, 1); }

// Returns the transport that carried it.
std::string_view sum_on_device(Communicator& group, int gpu) {
  constexpr std::size_t kCount = 20'000;
  const device::OnDevice on(gpu);
  const device::PinnedMemory memory = device::allocate_pinned(kCount * sizeof(int), "a test");
  const std::span data(reinterpret_cast<int*>(memory.get()), kCount);
  std::ranges::fill(data, 1 << group.rank());
  const device::OwnedStream stream = device::make_stream();
  const CallReport report =
      group.all_reduce(data, Op::sum, {.algorithm = "ring", .stream = stream.get()});
  CUDA(cudaStreamSynchronize(stream.get()));
  group.check();
  EXPECT(std::ranges::count(data, (1 << group.size()) - 1) == kCount);
  return report.transport;
}

TEST_CASE("the loaded module carries a call over the paths that work and are allowed") {
  using Case = std::array<const char*, 3>;
  const Case chosen =
      GENERATE(Case{"", "auto", "cuda_ipc"}, Case{"loses_writes=1", "cuda_ipc", "host_staging"},
               // The ring avoids this pair.
               Case{"access:0:1=0", "auto", "cuda_ipc"}, Case{"", "shm", "host_staging"},
               Case{"", "tcp", "tcp"});
  use_simulated_module();
  const sim::ScopedMachine machine(chosen[0]);
  Options options;
  options.transport = chosen[1];
  CHECK(run_job(4, options, [&](Communicator& world) {
          world.prepare_device(world.rank());
          EXPECT(sum_on_device(world, world.rank()).starts_with(chosen[2]));
        }) == kNoFailures);
}

TEST_CASE("an error in the loaded module reaches every rank, and they can prepare again") {
  use_simulated_module();
  const sim::ScopedMachine machine;
  CHECK(run_job(2, {}, [](Communicator& world) {
          if (world.rank() == 1) {
            sim::fail_call("cudaMalloc", 2, cudaErrorMemoryAllocation, sim::Callers::this_thread);
          }
          const auto prepare = [&] { world.prepare_device(world.rank()); };
          EXPECT(expect_error(ErrorCode::out_of_memory, "for mailboxes", prepare).culprit() == 1);
          prepare();
          sum_on_device(world, world.rank());
        }) == kNoFailures);
}

TEST_CASE("a process exits while its groups are alive") {
  use_simulated_module();
  const sim::ScopedMachine machine;
  const auto leave = [](Communicator& world) {
    // Made before the module is loaded, and so destroyed after all that is static in it.
    static std::optional<Communicator> last;
    last = world.duplicate();
    for (Communicator* group : {&world, &*last}) {
      group->prepare_device(world.rank());
      sum_on_device(*group, world.rank());
    }
    std::exit(0);
  };
  CHECK(run_job(2, {}, leave, Ranks::processes) == kNoFailures);
}

}  // namespace
}  // namespace ringfold::test
