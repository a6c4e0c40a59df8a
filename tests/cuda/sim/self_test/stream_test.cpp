#include <atomic>
#include <cstdlib>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

// Gives a stream that ought to be stuck the time to show that it is not.
bool is_stuck(cudaStream_t stream) {
  cudaStream_t idle = new_stream();
  cudaEvent_t event = new_event();
  for (int i = 0; i < 5; ++i) {
    OK(cudaEventRecord(event, idle));
    OK(cudaEventSynchronize(event));
  }
  return cudaStreamQuery(stream) == cudaErrorNotReady;
}

TEST_CASE("a stream runs in order, with the arguments of the time of the launch") {
  const sim::ScopedMachine machine;
  int* value = device_ints(1);
  int* result = zeroed_pinned_ints(1);
  load(Kernel::store);
  load(Kernel::increment);
  Gate gate;
  cudaStream_t stream = new_stream();
  gate.hold(stream);
  OK(launch(Kernel::store, {.to = value, .value = 100}, {}, stream));
  for (int i = 0; i < 50; ++i) OK(launch(Kernel::increment, {.to = value}, {}, stream));
  OK(cudaMemcpyAsync(result, value, sizeof(int), cudaMemcpyDefault, stream));
  CHECK(is_stuck(stream));
  CHECK(cudaGetLastError() == cudaSuccess);
  gate.open();
  OK(cudaStreamSynchronize(stream));
  CHECK(*result == 150);
}

TEST_CASE("the legacy stream and blocking streams wait for each other") {
  const sim::ScopedMachine machine;
  cudaStream_t blocking =
      GENERATE(true, false) ? new_stream(cudaStreamDefault) : cudaStreamPerThread;
  const bool legacy_first = GENERATE(true, false);
  cudaStream_t first = legacy_first ? nullptr : blocking;
  cudaStream_t second = legacy_first ? blocking : nullptr;
  int* value = device_ints(2);
  Gate gate;
  gate.hold(first);
  OK(cudaMemsetAsync(value, 0, sizeof(int), second));
  CHECK(is_stuck(second));
  cudaStream_t independent = new_stream();
  OK(cudaMemsetAsync(value + 1, 0, sizeof(int), independent));
  OK(cudaStreamSynchronize(independent));
}

TEST_CASE("an event orders streams of different devices, as it was when awaited") {
  const sim::ScopedMachine machine;
  int* value = zeroed_pinned_ints(1);
  load(Kernel::store);
  Gate gate;
  cudaStream_t first = new_stream();
  cudaStream_t idle = new_stream();
  cudaEvent_t event = new_event();
  gate.hold(first);
  OK(launch(Kernel::store, {.to = value, .value = 7}, {}, first));
  OK(cudaEventRecord(event, first));
  OK(cudaStreamDestroy(first));
  CHECK(cudaStreamQuery(first) == cudaErrorInvalidResourceHandle);

  OK(cudaSetDevice(1));
  cudaStream_t second = new_stream();
  CHECK(cudaEventRecord(event, second) == cudaErrorInvalidResourceHandle);
  OK(cudaStreamWaitEvent(second, event));
  OK(cudaEventRecord(event, idle));
  OK(launch(Kernel::increment, {.to = value}, {}, second));
  CHECK(is_stuck(second));
  gate.open();
  OK(cudaStreamSynchronize(second));
  CHECK(*value == 8);
}

TEST_CASE("events are timed once both have happened") {
  const sim::ScopedMachine machine;
  cudaEvent_t start = new_event();
  cudaEvent_t end = new_event();
  cudaEvent_t untimed = new_event(cudaEventDisableTiming);
  float ms = -1;
  CHECK(cudaEventElapsedTime(&ms, start, end) == cudaErrorInvalidResourceHandle);
  Gate gate;
  OK(cudaEventRecord(start));
  gate.hold(nullptr);
  OK(cudaEventRecord(untimed));
  OK(cudaEventRecord(end));
  CHECK(cudaEventElapsedTime(&ms, start, end) == cudaErrorNotReady);
  gate.open();
  OK(cudaEventSynchronize(end));
  OK(cudaEventElapsedTime(&ms, start, end));
  CHECK(ms > 0);
  CHECK(cudaEventElapsedTime(&ms, start, untimed) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("host functions may not call CUDA, and one that blocks holds up all others") {
  const sim::ScopedMachine machine;
  std::atomic<bool> go = false;
  cudaError_t error = cudaSuccess;
  cudaStream_t second = new_stream();
  OK(cudaLaunchHostFunc(
      new_stream(), [](void* flag) { static_cast<std::atomic<bool>*>(flag)->wait(false); }, &go));
  OK(cudaLaunchHostFunc(
      second, [](void* to) { *static_cast<cudaError_t*>(to) = cudaSetDevice(0); }, &error));
  CHECK(is_stuck(second));
  go = true;
  go.notify_one();
  OK(cudaDeviceSynchronize());
  CHECK(error == cudaErrorNotPermitted);
}

TEST_CASE("streams that share a hardware queue hold each other up") {
  const auto pass_blocked_stream = [](const char* queues) {
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", queues, 1);
    Gate gate;
    cudaStream_t blocked = new_stream();
    cudaStream_t other = new_stream();
    gate.hold(blocked);
    gate.hold(blocked);
    OK(cudaEventRecord(new_event(), other));
    OK(cudaStreamSynchronize(other));
  };
  check_survives("", [&] { pass_blocked_stream("2"); });
  check_dies("hardware queue", "patience_ms=20", [&] { pass_blocked_stream("1"); });
}

#ifdef __SANITIZE_THREAD__
TEST_CASE("ThreadSanitizer sees only the order that CUDA promises") {
  const auto read_after = [](const std::function<void()>& wait) {
    int* value = zeroed_pinned_ints(1);
    OK(launch(Kernel::store, {.to = value, .value = 1}, {}, new_stream()));
    wait();
    EXPECT(*value == 1);
  };
  check_survives("", [&] { read_after([] { OK(cudaDeviceSynchronize()); }); });
  check_dies("data race", "", [&] { read_after([] { device_ints(1); }); });
}
#endif

}  // namespace
}  // namespace ringfold::test
