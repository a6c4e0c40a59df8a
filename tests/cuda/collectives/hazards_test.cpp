// What would go wrong silently, or obscurely, on a real driver.

#include <sys/mman.h>

#include "ringfold/info.hpp"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/simulated_platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("a thread that never chose a device gets a context on none but its rank's") {
  const Job job{.path = each_path(), .kind = GENERATE(Ranks::processes, Ranks::threads)};
  if (kThreadSanitizer && job.kind == Ranks::processes) return;
  MemoryStore store;
  check_bare_ranks(job, [&](int rank) {
    EXPECT(!module_info().empty());
    EXPECT(job.kind == Ranks::threads || sim::initialized_devices().empty());
    {
      Options options = on_loopback();
      options.transport = job.path.setting;
      Communicator world = Context::from_store(store, rank, 2, options).world();
      world.prepare_device(3 + rank);
      check_sum(world, 100);
      world.barrier({.stream = cudaStreamPerThread});
      world.check();
      world.barrier();
    }
    const auto wanted = job.kind == Ranks::threads ? std::vector{3, 4} : std::vector{3 + rank};
    EXPECT(sim::initialized_devices() == wanted);
    int current = -1;
    EXPECT_CUDA(cudaGetDevice(&current));
    EXPECT(current == 0);
  });
}

}  // namespace
}  // namespace ringfold::test
