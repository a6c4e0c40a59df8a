// What is refused, and that the communicator works afterwards.

#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

// All ranks are refused, so they stay in step.
void expect_refusal(Gpu& gpu, std::string_view text, const std::function<void()>& call) {
  expect_error(kInvalid, text, call);
  EXPECT_CUDA(cudaGetLastError());
  gpu.world.check();
}

void expect_working(Gpu& gpu) {
  gpu.clear();
  check_sum(gpu.world, 100);
  check_call(gpu, sum_spec(100));
}

TEST_CASE("a device call needs prepare_device, once for each group") {
  check_device_job({.prepared = false}, [](Gpu& gpu) {
    const Buffer data = gpu.take(10, DataType::int32).device;
    const int peer = 1 - gpu.rank;
    expect_refusal(gpu, "prepare_device", [&] { gpu.world.all_reduce(data, {}, gpu.on_stream()); });
    expect_refusal(gpu, "prepare_device", [&] { gpu.world.barrier(gpu.on_stream()); });
    expect_refusal(gpu, "prepare_device", [&] { gpu.world.send(data, peer, 0, gpu.on_stream()); });
    expect_refusal(gpu, "prepare_device", [&] { gpu.world.exchange({}, {}, gpu.on_stream()); });

    gpu.world.prepare_device();
    expect_refusal(gpu, "already", [&] { gpu.world.prepare_device(); });
    Communicator copy = gpu.world.duplicate();
    expect_refusal(gpu, "prepare_device", [&] { copy.barrier(gpu.on_stream()); });
    expect_working(gpu);
  });
}

TEST_CASE("a bad device number on one rank fails prepare_device on all, which may try again") {
  check_device_job({.ranks = 3, .prepared = false}, [](Gpu& gpu) {
    int devices = 0;
    EXPECT_CUDA(cudaGetDeviceCount(&devices));
    for (const int bad : {devices, -2, INT32_MAX}) {
      expect_blame(kInvalid, 1, std::to_string(bad),
                   [&] { gpu.world.prepare_device(gpu.rank == 1 ? bad : gpu.device); });
      check_sum(gpu.world, 100);
    }
    gpu.world.prepare_device(gpu.device);
    expect_working(gpu);
  });
}

TEST_CASE("a process that sees no device is told so, and its host calls work") {
  MemoryStore store;
  const Job job{.set_up = [] { set_variable("CUDA_VISIBLE_DEVICES", ""); }};
  check_bare_ranks(job, [&](int rank) {
    Communicator world = Context::from_store(store, rank, job.ranks, on_loopback()).world();
    expect_blame(ErrorCode::unsupported, 0, "device", [&] { world.prepare_device(); });
    check_sum(world, 100);
  });
}

TEST_CASE("host memory in a device call is refused by name, and so is the reverse") {
  check_device_job({}, [](Gpu& gpu) {
    Communicator& world = gpu.world;
    const Buffer device = gpu.take(100, DataType::int32).device;
    std::vector<int> host(100);
    const int peer = 1 - gpu.rank;
    const CallOptions on_stream = gpu.on_stream();
    expect_refusal(gpu, "input", [&] { world.all_reduce(host, device, {}, on_stream); });
    expect_refusal(gpu, "output", [&] { world.all_reduce(device, host, {}, on_stream); });
    expect_refusal(gpu, "host memory", [&] { world.all_to_all(host, host, on_stream); });
    expect_refusal(gpu, "host memory", [&] { world.send(host, peer, 0, on_stream); });
    expect_refusal(gpu, "host memory", [&] {
      const Outgoing sends[] = {{device, peer}};
      const Incoming receives[] = {{host, peer}};
      world.exchange(sends, receives, on_stream);
    });

    expect_refusal(gpu, "input", [&] { world.all_reduce(device, host); });
    expect_refusal(gpu, "output", [&] { world.all_reduce(host, device); });
    expect_refusal(gpu, "device", [&] { (void)world.all_reduce_async(device); });
    expect_refusal(gpu, "device", [&] { world.send(device, peer); });
    expect_refusal(gpu, "device", [&] { (void)world.receive_async(device, peer); });
    expect_working(gpu);
  });
}

TEST_CASE("what a device call cannot do is refused at once") {
  check_device_job({}, [](Gpu& gpu) {
    Communicator& world = gpu.world;
    const Buffer data = gpu.take(100, DataType::int32).device;
    const Buffer other = gpu.take(100, DataType::int32).device;
    const Buffer shifted(static_cast<int*>(data.data) + 1, 100, DataType::int32);
    const int peer = 1 - gpu.rank;
    const CallOptions on_stream = gpu.on_stream();
    expect_refusal(gpu, "_async", [&] { (void)world.all_reduce_async(data, {}, on_stream); });
    expect_refusal(gpu, "_async", [&] { (void)world.barrier_async(on_stream); });
    expect_refusal(gpu, "_async", [&] { (void)world.send_async(data, peer, 0, on_stream); });
    expect_refusal(gpu, "_async", [&] { (void)world.receive_async(data, peer, 0, on_stream); });
    expect_refusal(gpu, "source", [&] { world.receive(data, kAnySource, 0, on_stream); });
    expect_refusal(gpu, "tag", [&] { world.receive(data, peer, kAnyTag, on_stream); });
    expect_refusal(gpu, "itself", [&] { world.send(data, gpu.rank, 0, on_stream); });
    expect_refusal(gpu, "itself", [&] {
      const Outgoing sends[] = {{data, gpu.rank, 1}};
      const Incoming receives[] = {{other, gpu.rank, 2}};
      world.exchange(sends, receives, on_stream);
    });
    expect_refusal(gpu, "at most", [&] {
      world.exchange(std::vector<Outgoing>(5000, {data, peer}), {}, on_stream);
    });

    expect_refusal(gpu, "average", [&] { world.all_reduce(data, Op::average, on_stream); });
    expect_refusal(gpu, "overlap", [&] { world.all_reduce(data, shifted, {}, on_stream); });
    expect_refusal(gpu, "root", [&] { world.broadcast(data, 2, on_stream); });
    expect_refusal(gpu, "no algorithm", [&] { world.all_reduce(data, {}, gpu.on_stream("star")); });
    EXPECT(gpu.calls() == 0);
    expect_working(gpu);
  });
}

TEST_CASE("a refusal leaves a capture fit to go on") {
  check_device_job({}, [](Gpu& gpu) {
    std::vector<int> host(100);
    DeviceTrial trial(gpu, gpu.world, sum_spec(100));
    const Graph graph(gpu.stream, [&] {
      expect_refusal(gpu, "host memory", [&] { gpu.world.all_reduce(host, {}, gpu.on_stream()); });
      trial.call(gpu.on_stream());
    });
    gpu.upload();
    gpu.meet();
    call_and_check(gpu, gpu.world, [&] { graph.replay(gpu.stream); });
    gpu.download();
    trial.check();
    gpu.meet();
  });
}

}  // namespace
}  // namespace ringfold::test
