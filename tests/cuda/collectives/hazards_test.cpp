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

TEST_CASE("check() finds that the device has failed, and the peers are told") {
  check_device_job({}, [](Gpu& gpu) {
    constexpr auto kOwn = sim::Callers::this_thread;
    const std::uint64_t queries = sim::calls("cudaEventQuery", kOwn);
    gpu.world.barrier(gpu.on_stream());
    EXPECT(sim::calls("cudaEventQuery", kOwn) == queries);
    gpu.drain();
    const Graph undisturbed(gpu.stream, [&] {
      gpu.world.barrier(gpu.on_stream());
      gpu.world.check();
    });
    gpu.meet();
    const char* const cause = "cudaErrorIllegalAddress";
    if (gpu.rank == 1) {
      sim::fail_call("cudaEventQuery", 1, cudaErrorIllegalAddress, kOwn);
      expect_error(ErrorCode::system, cause, [&] { gpu.world.check(); });
      expect_error(ErrorCode::system, cause, [&] { gpu.world.barrier(gpu.on_stream()); });
    } else {
      expect_blame(ErrorCode::peer_failed, 1, cause, [&] {
        call_and_check(gpu, gpu.world, [&] { gpu.world.barrier(gpu.on_stream()); });
      });
    }
  });
}

TEST_CASE("a replay is not summed with a call that was refused on its rank alone") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    const Buffer data = gpu.take(100, DataType::int32).device;
    const auto sum = [&](const Buffer& terms) { gpu.world.all_reduce(terms, {}, gpu.on_stream()); };
    const auto be_refused = [&] {
      expect_error(ErrorCode::invalid_argument, "null", [&] { sum({nullptr, 100, data.type}); });
    };
    be_refused();
    const Graph graph(gpu.stream, [&] { sum(data); });
    const auto replay_or_call = [&] {
      call_and_check(gpu, gpu.world, [&] { gpu.rank == 0 ? graph.replay(gpu.stream) : sum(data); });
    };
    // Ranks that are all refused stay in step.
    be_refused();
    replay_or_call();
    EXPECT(gpu.calls() == 1);
    gpu.meet();
    if (gpu.rank == 0) be_refused();
    expect_error(ErrorCode::mismatch, "refused", replay_or_call);
  });
}

TEST_CASE("more threads on a GPU than it has hardware queues are refused") {
  Job job{.ranks = 3, .kind = Ranks::threads, .devices = 1, .prepared = false};
  job.set_up = [] { set_variable("CUDA_DEVICE_MAX_CONNECTIONS", "2"); };
  check_device_job(job, [](Gpu& gpu) {
    expect_error(ErrorCode::unsupported, "2 hardware queues: set CUDA_DEVICE_MAX_CONNECTIONS",
                 [&] { gpu.world.prepare_device(); });
    EXPECT(gpu.split(gpu.rank / 2).size() <= 2);
  });
}

TEST_CASE("a capturing stream of another device ends the group, and is named as the cause") {
  check_device_job({.ranks = 1}, [](Gpu& gpu) {
    Stream stream = nullptr;
    EXPECT_CUDA(cudaSetDevice(5));
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    const char* const cause = "a stream of another device";
    expect_error(ErrorCode::system, cause, [&] { gpu.world.barrier({.stream = stream}); });
    expect_error(ErrorCode::system, cause, [&] { gpu.world.check(); });
    EXPECT_CUDA(cudaStreamDestroy(stream));
  });
}

TEST_CASE("a captured call takes an address that has no memory yet, as a graph's allocation is") {
  check_device_job({.ranks = 1}, [](Gpu& gpu) {
    void* const reserved = mmap(nullptr, 400, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(reserved != MAP_FAILED);
    const auto sum = [&] {
      gpu.world.all_reduce({reserved, 100, DataType::int32}, {}, gpu.on_stream());
    };
    expect_error(ErrorCode::invalid_argument, "needs device memory", sum);
    const Graph never_replayed(gpu.stream, sum);
    munmap(reserved, 400);
  });
}

}  // namespace
}  // namespace ringfold::test
