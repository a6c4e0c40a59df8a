// What takes the simulator's controls: other machines, failing runtimes, and counts of CUDA calls.

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "ringfold/ringfold.h"
#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/messages.hpp"
#include "tests/cuda/collectives/simulated_platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

std::function<void()> machine_with(const std::function<void(sim::Machine&)>& change) {
  return [=] {
    sim::Machine machine = usual_machine();
    change(machine);
    sim::configure(machine);
  };
}

void check_some_calls(Gpu& gpu) {
  Random shared(seed());
  Batch batch(gpu);
  for (const Form& form : kForms) batch.add(bounded_spec(form, gpu.ranks, 30'000, shared));
  batch.add(sum_spec(10'000, "ring"));
  batch.run();
}

TEST_CASE("a device call is one launch, and neither waits, copies nor allocates") {
  check_device_job({.ranks = 3, .path = each_path()}, [](Gpu& gpu) {
    const auto expect_one_launch = [](const std::function<void()>& call) {
      sim::Counters wanted = sim::counters(sim::Callers::this_thread);
      ++wanted.launches;
      call();
      EXPECT(sim::counters(sim::Callers::this_thread) == wanted);
    };
    Random shared(seed());
    std::deque<DeviceTrial> trials;
    for (const Form& form : kForms) {
      trials.emplace_back(gpu, gpu.world, bounded_spec(form, gpu.ranks, 20'000, shared));
    }
    Messages messages(gpu);
    for (int pair = 0; pair < 9; ++pair) messages.add(pair / 3, pair % 3, 100);
    gpu.upload();
    gpu.meet();
    const std::uint64_t allocations = sim::counters().allocations;

    // The last rank begins when the others are through, so they cannot have waited for it.
    if (gpu.rank == 2) gpu.meet();
    for (DeviceTrial& trial : trials) expect_one_launch([&] { trial.call(gpu.on_stream()); });
    expect_one_launch([&] { messages.exchange(gpu.other_stream); });
    if (gpu.rank != 2) gpu.meet();
    gpu.drain();
    EXPECT(sim::counters().allocations == allocations);
    gpu.download();
    for (DeviceTrial& trial : trials) trial.check();
    messages.check();
  });
}

TEST_CASE("devices that cannot be trusted to reach each other stage through the host") {
  const sim::PeerPath way =
      GENERATE(sim::PeerPath{.access = false}, sim::PeerPath{.loses_writes = true});
  const Job job{.ranks = 3,
                .path = {"host_staging", way.access ? "auto" : "cuda_ipc"},
                .set_up = machine_with([&](sim::Machine& machine) { machine.set_all_paths(way); })};
  check_device_job(job, check_some_calls);
}

TEST_CASE("peer access and host staging mix in one group") {
  // Two islands of two devices.
  const auto islands = [](sim::Machine& machine) {
    for (int pair = 0; pair < 16; ++pair) {
      machine.paths[pair / 4][pair % 4].access = pair / 4 % 2 == pair % 2;
    }
  };
  check_device_job(
      {.ranks = 4, .path = {"cuda_ipc+host_staging", "auto"}, .set_up = machine_with(islands)},
      check_some_calls);
}

TEST_CASE("ranks whose device holds one block at a time, or has large blocks, are right") {
  const bool is_small = GENERATE(true, false);
  const auto change = [&](sim::Machine& machine) {
    machine.multiprocessors = is_small ? 1 : 16;
    machine.threads_per_block = is_small ? 1 : 64;
  };
  check_device_job({.set_up = machine_with(change)}, check_some_calls);
}

TEST_CASE("with no driver or no device prepare_device says so, and host calls work") {
  using Lack = std::pair<std::string, std::function<void()>>;
  const Lack lack =
      GENERATE(Lack{"driver", machine_with([](sim::Machine& machine) { machine.driver = false; })},
               Lack{"no CUDA", machine_with([](sim::Machine& machine) { machine.devices = 0; })});
  MemoryStore store;
  check_bare_ranks({.set_up = lack.second}, [&](int rank) {
    Communicator world = Context::from_store(store, rank, 2, on_loopback()).world();
    check_sum(world, 100);
    expect_blame(ErrorCode::unsupported, 0, lack.first, [&] { world.prepare_device(); });
    check_sum(world, 100);
  });
}

TEST_CASE("a module that is missing or damaged is named, and host calls work") {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "ringfold-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const std::shared_ptr<void> remover(nullptr, [&](void*) { fs::remove_all(folder); });
  check_bare_ranks({.ranks = 1}, [&](int) {
    set_variable("RINGFOLD_MODULE_PATH", folder.c_str());
    // The library also looks beside itself, so a copy of it is used that has nothing beside it.
    Dl_info original{};
    EXPECT(dladdr(reinterpret_cast<void*>(ringfold_version), &original) != 0);
    fs::copy_file(original.dli_fname, folder + "/alone.so");
    void* alone = dlopen((folder + "/alone.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    EXPECT(alone != nullptr);
#define ALONE(function) reinterpret_cast<decltype(&(function))>(dlsym(alone, #function))
    ringfold_context context = nullptr;
    ringfold_comm world = nullptr;
    ringfold_options options = RINGFOLD_OPTIONS_INIT;
    options.interface_name = "lo";
    EXPECT(ALONE(ringfold_context_from_environment)(&options, &context) == RINGFOLD_OK);
    EXPECT(ALONE(ringfold_context_world)(context, &world) == RINGFOLD_OK);
    for (const char* text : {"RINGFOLD_MODULE_PATH", "cannot be loaded"}) {
      EXPECT(ALONE(ringfold_comm_prepare_device)(world, 0) == RINGFOLD_ERROR_UNSUPPORTED);
      const std::string_view error = ALONE(ringfold_last_error)();
      EXPECT(error.find(text) != error.npos && error.find("libringfold_cuda.so") != error.npos);
      EXPECT(ALONE(ringfold_barrier)(world, nullptr, nullptr) == RINGFOLD_OK);
      std::ofstream(folder + "/libringfold_cuda.so") << "no library";
    }
  });
}

TEST_CASE("a buffer or a stream of another device is refused") {
  check_device_job({}, [](Gpu& gpu) {
    const Buffer own = gpu.take(100, DataType::int32).device;
    void* memory = nullptr;
    Stream stream = nullptr;
    EXPECT_CUDA(cudaSetDevice(5));
    EXPECT_CUDA(cudaMalloc(&memory, 400));
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    const Buffer foreign(memory, 100, DataType::int32);
    const auto expect_refusal = [](std::string_view text, const std::function<void()>& call) {
      const Error error = expect_error(ErrorCode::invalid_argument, text, call);
      EXPECT(std::string_view(error.what()).find("device 5") != std::string::npos);
    };
    expect_refusal("input", [&] { gpu.world.all_reduce(foreign, own, {}, gpu.on_stream()); });
    expect_refusal("output", [&] { gpu.world.all_reduce(own, foreign, {}, gpu.on_stream()); });
    expect_refusal("data", [&] { gpu.world.send(foreign, 1 - gpu.rank, 0, gpu.on_stream()); });
    expect_refusal("stream", [&] { gpu.world.all_reduce(own, {}, {.stream = stream}); });

    // A call needs no current device, and leaves it as it was.
    gpu.clear();
    check_call(gpu, sum_spec(100));
    int current = -1;
    EXPECT_CUDA(cudaGetDevice(&current));
    EXPECT(current == 5);
    EXPECT_CUDA(cudaStreamDestroy(stream));
    EXPECT_CUDA(cudaFree(memory));
  });
}

TEST_CASE("a device whose memory is exhausted fails prepare_device on all, until there is room") {
  const auto small = [](sim::Machine& machine) { machine.memory = 64 << 20; };
  const Job job{.ranks = 3, .path = each_path(), .set_up = machine_with(small), .prepared = false};
  check_device_job(job, [](Gpu& gpu) {
    std::vector<void*> hoard;
    for (std::size_t bytes = 64 << 20; gpu.rank == 1 && bytes >= 256; bytes /= 2) {
      for (void* memory = nullptr; cudaMalloc(&memory, bytes) == cudaSuccess;) {
        hoard.push_back(memory);
      }
      cudaGetLastError();
    }
    expect_blame(ErrorCode::out_of_memory, 1, "memory", [&] { gpu.world.prepare_device(); });
    check_sum(gpu.world, 100);
    for (void* memory : hoard) EXPECT_CUDA(cudaFree(memory));
    gpu.world.prepare_device();
    check_call(gpu, sum_spec(100));
  });
}

TEST_CASE("a launch that the driver refuses ends the group, and the peers' streams drain") {
  check_device_job({.ranks = 3, .path = each_path()}, [](Gpu& gpu) {
    if (gpu.rank == 1) {
      for (const char* function : {"cudaLaunchKernel", "cudaLaunchKernelExC"}) {
        sim::fail_call(function, 1, cudaErrorLaunchOutOfResources, sim::Callers::this_thread);
      }
    }
    const ErrorCode code = gpu.rank == 1 ? ErrorCode::system : ErrorCode::peer_failed;
    expect_error(code, "cudaErrorLaunchOutOfResources", [&] {
      call_and_check(gpu, gpu.world, [&] { gpu.world.barrier(gpu.on_stream()); });
    });
  });
}

TEST_CASE("groups that come and go do not pile up memory on the device") {
  const Job job{.path = each_path(), .kind = Ranks::processes};
  check_device_job(job, [](Gpu& gpu) {
    std::vector<sim::LiveObjects> held;
    for (int round = 0; round < 4; ++round) {
      Communicator copy = gpu.world.duplicate();
      copy.prepare_device();
      held.push_back(sim::live_objects());
      if (round % 2 == 0 || gpu.rank == 0) copy.barrier(gpu.on_stream());
      gpu.meet();
      if (round % 2 == 1) copy.abort();
    }
    EXPECT(held.back() == held.front());
  });
}

}  // namespace
}  // namespace ringfold::test
