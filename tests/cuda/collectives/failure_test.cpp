// Aborts, late ranks and dead ranks, while kernels wait for them.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "tests/cuda/collectives/device_job.hpp"
#include "tests/cuda/collectives/device_trial.hpp"
#include "tests/cuda/collectives/platform.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

Array zeros(Gpu& gpu, std::size_t bytes) {
  const Array array = gpu.take(bytes);
  std::ranges::fill(array.as<std::byte>(), std::byte{0});
  gpu.upload();
  return array;
}

void sum(Gpu& gpu, Communicator& group, const Array& data, const CallOptions& options) {
  call_and_check(gpu, group, [&] { group.all_reduce(data.device, Op::sum, options); });
}

// The error must be there once the stream has drained, and stay for calls of both kinds.
void expect_ended(Gpu& gpu, Communicator& group, ErrorCode code, int culprit,
                  std::string_view text) {
  gpu.drain();
  expect_blame(code, culprit, text, [&] { group.check(); });
  expect_blame(code, culprit, text, [&] { group.barrier(gpu.on_stream()); });
  expect_blame(code, culprit, text, [&] { group.barrier(); });
}

// A small call waits for flagged words, a large one for a header, and a send for room.
enum class Wait { small, large, send };

// Enqueues a call that cannot end without rank `absent`, and two more behind it.
void enqueue_stuck(Gpu& gpu, Wait wait, int absent, const Array& data) {
  const Buffer few(data.device.data, 10, DataType::uint8);
  if (wait == Wait::send) {
    gpu.world.send(data.device, absent, 0, gpu.on_stream());
  } else {
    gpu.world.all_reduce(wait == Wait::small ? few : data.device, Op::sum,
                         gpu.on_stream(wait == Wait::small ? "one_shot" : "ring"));
  }
  gpu.world.barrier(gpu.on_stream());
  gpu.world.barrier({.stream = gpu.other_stream});
  // Time for the kernel to start, and to do all that it can.
  std::this_thread::sleep_for(10ms);
  EXPECT(cudaStreamQuery(gpu.stream) == cudaErrorNotReady);
}

TEST_CASE("an abort from another thread ends waiting kernels on all ranks") {
  const Wait wait = GENERATE(Wait::small, Wait::large, Wait::send);
  const Path path = each_path();
  check_device_job({.ranks = 3, .path = path, .bytes = 2 * lap_bytes()}, [&](Gpu& gpu) {
    const Array data = zeros(gpu, 2 * lap_bytes());
    if (gpu.rank != 2) enqueue_stuck(gpu, wait, 2, data);
    gpu.meet();
    if (gpu.rank == 2) return;
    std::future<void> aborter;
    if (gpu.rank == 1) {
      aborter = std::async(std::launch::async, [&] {
        std::this_thread::sleep_for(5ms);
        gpu.world.abort("out of patience");
      });
    }
    expect_ended(gpu, gpu.world, ErrorCode::aborted, 1, "out of patience");
    // A host's transport may take all of a send that nobody receives.
    EXPECT(gpu.calls() <= (wait == Wait::send && path.name == kProxy.name ? 1 : 0));
  });
}

TEST_CASE("a rank that aborts and leaves ends the kernels that wait for it") {
  const Job job{.ranks = 3, .path = each_path(), .bytes = 2 * lap_bytes(), .ranks_stay = false};
  check_device_job(job, [&](Gpu& gpu) {
    const Array data = zeros(gpu, 2 * lap_bytes());
    if (gpu.rank != 0) enqueue_stuck(gpu, Wait::large, 0, data);
    gpu.meet();
    if (gpu.rank == 0) return gpu.world.abort("bad batch");
    expect_ended(gpu, gpu.world, ErrorCode::aborted, 0, "bad batch");
  });
}

TEST_CASE("an abort ends kernels that are moving data, and spares another group") {
  SharedCount calls;
  const Path path = GENERATE(kPeerAccess, kHostStaging, kProxy, kMixed);
  check_device_job({.ranks = 4, .path = path, .bytes = 4 * lap_bytes()}, [&](Gpu& gpu) {
    Communicator doomed = gpu.split(0);
    const Array data = zeros(gpu, 4 * lap_bytes());
    std::future<void> aborter;
    if (gpu.rank == 3) {
      aborter = std::async(std::launch::async, [&] {
        calls.reach(2 * gpu.ranks);
        doomed.abort("enough");
      });
    }
    expect_blame(ErrorCode::aborted, 3, "enough", [&] {
      for (;;) {
        calls.add();
        sum(gpu, doomed, data, gpu.on_stream("ring"));
      }
    });
    gpu.clear();
    check_call(gpu, sum_spec(1000));
  });
}

TEST_CASE("a timeout ends the kernel, and names the late rank on all that wait") {
  const bool in_exchange = GENERATE(false, true);
  check_device_job({.ranks = 3, .path = each_path()}, [&](Gpu& gpu) {
    const Array data = zeros(gpu, 1000);
    // Only rank 0 has a limit, and it calls last. Rank 2 must hear from it.
    CallOptions options = gpu.on_stream(in_exchange ? "" : "one_shot");
    if (gpu.rank == 0) options.timeout = 100ms;
    const auto call = [&] {
      in_exchange ? gpu.world.receive(data.device, 1, 0, options)
                  : gpu.world.all_reduce(data.device, Op::sum, options);
    };
    if (gpu.rank == 2) call();
    gpu.meet();
    if (gpu.rank == 0) call();
    if (gpu.rank != 1) expect_ended(gpu, gpu.world, ErrorCode::timeout, 1, "timeout");
  });
}

TEST_CASE("a timeout is traced through waiting kernels, and the rest go on without the late rank") {
  check_device_job({.ranks = 4}, [](Gpu& gpu) {
    const Array data = zeros(gpu, 1000);
    const int late[] = {1};
    if (gpu.rank == late[0]) return;
    CallOptions options = gpu.on_stream("ring");
    if (gpu.rank == 0) options.timeout = 3s;
    gpu.world.all_reduce(data.device, Op::sum, options);
    expect_ended(gpu, gpu.world, ErrorCode::timeout, late[0], "device call");

    Communicator rest = gpu.world.shrink({.exclude = late});
    rest.prepare_device();
    sum(gpu, rest, data, gpu.on_stream());
    EXPECT(rest.size() == 3 && rest.statistics().sent_bytes != 0);
  });
}

TEST_CASE("the time that a call spends behind the stream's earlier work is no timeout") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    Communicator slow = gpu.split(0);
    if (gpu.rank == 1) {
      // Has its part of the second call ready, and only then lets the first one end.
      gpu.world.barrier({.stream = gpu.other_stream});
      gpu.meet();
      std::this_thread::sleep_for(400ms);
      slow.barrier(gpu.on_stream());
    } else {
      slow.barrier(gpu.on_stream());
      gpu.world.barrier({.timeout = 200ms, .stream = gpu.stream});
      gpu.meet();
    }
    gpu.drain();
    slow.check();
    gpu.world.check();
  });
}

TEST_CASE("a rank that is killed in a call is named on all survivors, whose streams drain") {
  if (!has_device()) return;
  const Path path = GENERATE(kPeerAccess, kHostStaging, kProxy, kMixed);
  const bool in_call = GENERATE(true, false);
  // ThreadSanitizer is blind to what processes share, so a sample is enough there.
  if ((kThreadSanitizer || is_crowded()) && !in_call) return;
  const Job job{.ranks = 4,
                .path = path,
                .kind = Ranks::processes,
                .bytes = 2 * lap_bytes(),
                .ranks_stay = false};
  INFO(path.name);
  const std::string failures = run_device_job(job, [&](Gpu& gpu) {
    const Array data = zeros(gpu, 2 * lap_bytes());
    if (gpu.rank == 2) {
      for (int call = 0; call < 100 && in_call; ++call) {
        gpu.world.all_reduce(data.device, Op::sum, gpu.on_stream("ring"));
      }
      std::this_thread::sleep_for(10ms);
      raise(SIGKILL);
    }
    expect_blame(ErrorCode::peer_failed, 2, "", [&] {
      for (;;) sum(gpu, gpu.world, data, gpu.on_stream("ring"));
    });
    expect_ended(gpu, gpu.world, ErrorCode::peer_failed, 2, "");
  });
  CHECK(failures == "rank 2 died of signal 9\n");
}

TEST_CASE("a rank that closes its context early is named by the kernels that need it") {
  check_device_job({.ranks = 3, .path = each_path(), .ranks_stay = false}, [](Gpu& gpu) {
    if (gpu.rank == 1) return;
    const Array data = zeros(gpu, 1000);
    expect_blame(ErrorCode::peer_failed, 1, "all_reduce",
                 [&] { sum(gpu, gpu.world, data, gpu.on_stream()); });
  });
}

TEST_CASE("a rank that exits as soon as its stream has drained causes no error") {
  const std::size_t count = GENERATE(std::size_t{3}, lap_bytes() / 2);
  const Job job{.ranks = 3,
                .path = each_path(),
                .kind = Ranks::processes,
                .bytes = 8 * lap_bytes(),
                .ranks_stay = false};
  check_device_job(job, [&](Gpu& gpu) {
    DeviceTrial summed(gpu, gpu.world, sum_spec(count), {.in_place = true});
    DeviceTrial spread(gpu, gpu.world, {kForms[4], "one_shot", count}, {.in_place = true});
    gpu.upload();
    summed.call(gpu.on_stream());
    // A root needs no answer, so it may be gone before the others begin.
    if (gpu.rank != 0) std::this_thread::sleep_for(30ms);
    spread.call(gpu.on_stream());
    gpu.drain();
    if (gpu.rank == 0) _exit(0);
    gpu.world.check();
    gpu.download();
    summed.check();
    spread.check();
  });
}

TEST_CASE("a communicator that goes with a stuck call enqueued waits only for its timeout") {
  check_device_job({.path = each_path()}, [](Gpu& gpu) {
    if (gpu.rank == 1) return;
    gpu.world.barrier({.timeout = 50ms, .stream = gpu.stream});
    gpu.world = {};
    gpu.drain();
  });
}

}  // namespace
}  // namespace ringfold::test
