// The order of device calls among streams, groups and host calls, and the end of a communicator.

#include <algorithm>

#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

Array filled(Gpu& gpu, std::size_t count, std::uint32_t value) {
  const Array array = gpu.take(count, DataType::uint32);
  std::ranges::fill(array.as<std::uint32_t>(), value);
  return array;
}

bool holds(const Array& array, std::uint32_t value) {
  return std::ranges::all_of(array.as<std::uint32_t>(), [&](auto one) { return one == value; });
}

// Threads on one device would share its default stream, and deadlock.
Job with_own_default_streams() { return {.ranks = 3, .path = each_path(), .kind = kDefaultRanks}; }

TEST_CASE("a call sees the stream's earlier work, and its later work sees the result") {
  check_device_job(with_own_default_streams(), [](Gpu& gpu) {
    for (const Stream stream : {gpu.stream, Stream{nullptr}, cudaStreamPerThread}) {
      const Array data = filled(gpu, 5000, 0);
      const Array results[] = {filled(gpu, 5000, 0), filled(gpu, 5000, 0), filled(gpu, 5000, 0)};
      for (int round = 0; round < 3; ++round) {
        EXPECT_CUDA(cudaMemsetAsync(data.device.data, round + gpu.rank, data.bytes(), stream));
        gpu.world.all_reduce(data.device, Op::sum, {.stream = stream});
        EXPECT_CUDA(cudaMemcpyAsync(results[round].host, data.device.data, data.bytes(),
                                    cudaMemcpyDeviceToHost, stream));
      }
      EXPECT_CUDA(cudaStreamSynchronize(stream));
      gpu.world.check();
      for (int round = 0; round < 3; ++round) {
        EXPECT(holds(results[round], 0x01010101U * (3 * round + 3)));
      }
    }
  });
}

TEST_CASE("a group's calls run in order, whatever their streams") {
  check_device_job(with_own_default_streams(), [](Gpu& gpu) {
    const Stream streams[] = {gpu.stream, gpu.other_stream, nullptr};
    Random own(seed() + gpu.rank);
    const Array data = filled(gpu, 3000, 1);
    gpu.upload();
    // Each call reads what the one before it wrote.
    std::uint32_t expected = 1;
    Stream last = nullptr;
    for (int call = 0; call < 15; ++call) {
      last = streams[call < 6 ? call % 3 : own() % 3];
      gpu.world.all_reduce(data.device, Op::sum, {.algorithm = "ring", .stream = last});
      expected *= gpu.ranks;
    }
    EXPECT_CUDA(cudaStreamSynchronize(last));
    gpu.world.check();
    gpu.download();
    EXPECT(holds(data, expected));
  });
}

TEST_CASE("a stream may be destroyed as soon as its call is enqueued") {
  check_device_job({}, [](Gpu& gpu) {
    Stream streams[3] = {};
    for (Stream& stream : streams) {
      EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    const Array data = filled(gpu, 100, 1);
    gpu.upload();
    gpu.meet();
    for (const Stream stream : streams) {
      gpu.world.all_reduce(data.device, Op::sum, {.stream = stream});
      EXPECT_CUDA(cudaStreamDestroy(stream));
    }
    call_and_check(gpu, gpu.world, [&] { gpu.world.barrier(gpu.on_stream()); });
    gpu.download();
    EXPECT(holds(data, 8));
  });
}

TEST_CASE("host calls and device calls of one group are independent") {
  check_device_job({.ranks = 3, .path = each_path()}, [](Gpu& gpu) {
    for (int late = 0; late < gpu.ranks; ++late) {
      DeviceTrial trial(gpu, gpu.world, sum_spec(20'000, "auto", late));
      Terms terms(gpu.world, 20'000);
      gpu.upload();
      // The others' kernels wait for this rank until their host calls are over.
      if (gpu.rank != late) trial.call(gpu.on_stream());
      check_sum(gpu.world, 20'000);
      Request request = gpu.world.all_reduce_async(terms.values);
      if (gpu.rank == late) trial.call(gpu.on_stream());
      gpu.drain();
      request.wait();
      gpu.world.check();
      gpu.download();
      trial.check();
      EXPECT(terms.are_summed());
      gpu.clear();
    }
  });
}

TEST_CASE("split groups have device calls of their own, beside the world's") {
  const Path path = GENERATE(kPeerAccess, kHostStaging, kProxy, kMixed);
  check_device_job({.ranks = 4, .path = path}, [](Gpu& gpu) {
    const Communicator part = gpu.split(gpu.rank == 1 ? 1 : 0, -gpu.rank);
    Random shared(seed());
    std::deque<DeviceTrial> in_world;
    std::deque<DeviceTrial> in_part;
    for (const Form& form : kForms) {
      in_world.emplace_back(gpu, gpu.world, bounded_spec(form, gpu.ranks, 10'000, shared));
      Random for_part(shared());
      in_part.emplace_back(gpu, part, bounded_spec(form, part.size(), 10'000, for_part));
    }
    gpu.upload();
    for (std::size_t call = 0; call < in_world.size(); ++call) {
      in_world[call].call(gpu.on_stream());
      in_part[call].call({.stream = gpu.other_stream});
    }
    gpu.drain();
    gpu.world.check();
    part.check();
    gpu.download();
    for (DeviceTrial& trial : in_world) trial.check();
    for (DeviceTrial& trial : in_part) trial.check();
  });
}

TEST_CASE("a group whose kernel waits holds up no other group") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    const Communicator copy = gpu.split(0);
    DeviceTrial waiting(gpu, gpu.world, sum_spec(1000));
    DeviceTrial passing(gpu, copy, sum_spec(1000, "auto", 1));
    gpu.upload();
    if (gpu.rank == 0) waiting.call(gpu.on_stream());
    passing.call({.stream = gpu.other_stream});
    EXPECT_CUDA(cudaStreamSynchronize(gpu.other_stream));
    if (gpu.rank == 0) EXPECT(cudaStreamQuery(gpu.stream) == cudaErrorNotReady);
    gpu.meet();
    if (gpu.rank == 1) waiting.call(gpu.on_stream());
    gpu.drain();
    gpu.download();
    waiting.check();
    passing.check();
  });
}

TEST_CASE("the last copy of a communicator waits for the calls that it enqueued") {
  SharedCount enqueued;
  check_device_job({.ranks = 3, .path = each_path()}, [&](Gpu& gpu) {
    const Array data = filled(gpu, 30'000, 1);
    gpu.upload();
    if (gpu.rank == 2) {
      enqueued.reach(2);
      std::this_thread::sleep_for(20ms);
    }
    for (int call = 0; call < 3; ++call) gpu.world.all_reduce(data.device, {}, gpu.on_stream());
    enqueued.add();
    gpu.world = {};
    EXPECT(enqueued.get() == 3);
    gpu.download();
    EXPECT(holds(data, 27));
  });
}

TEST_CASE("a group may go while another group's kernel waits for this rank") {
  check_device_job({.path = each_path(), .kind = Ranks::threads, .devices = 1}, [](Gpu& gpu) {
    Communicator brief = gpu.world.duplicate();
    brief.prepare_device();
    DeviceTrial trial(gpu, gpu.world, sum_spec(1000));
    gpu.upload();
    gpu.meet();
    if (gpu.rank == 0) trial.call(gpu.on_stream());
    gpu.meet();
    brief = {};
    gpu.meet();
    if (gpu.rank == 1) trial.call(gpu.on_stream());
    gpu.drain();
    gpu.download();
    trial.check();
  });
}

TEST_CASE("calls pass when every launch blocks") {
  const Job job{
      .ranks = 3, .path = each_path(), .set_up = [] { set_variable("CUDA_LAUNCH_BLOCKING", "1"); }};
  check_device_job(job, [](Gpu& gpu) {
    for (const char* algorithm : {"one_shot", "ring"}) {
      DeviceTrial trial(gpu, gpu.world, sum_spec(30'000, algorithm));
      gpu.upload();
      const std::uint64_t calls = gpu.calls();
      trial.call(gpu.on_stream());
      EXPECT(gpu.calls() == calls + 1);
      gpu.download();
      trial.check();
    }
  });
}

}  // namespace
}  // namespace ringfold::test
