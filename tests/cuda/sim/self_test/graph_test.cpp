#include <atomic>
#include <thread>

#include "fixture.hpp"

namespace ringfold::test {
namespace {

cudaStream_t capturing(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal,
                       unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = new_stream(flags);
  OK(cudaStreamBeginCapture(stream, mode));
  return stream;
}

cudaGraphExec_t instantiated(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphDestroy(graph));
  return executable;
}

cudaError_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  const cudaError_t error = cudaStreamEndCapture(stream, &graph);
  EXPECT((graph != nullptr) == (error == cudaSuccess));
  return error;
}

cudaEvent_t recorded(cudaStream_t stream) {
  cudaEvent_t event = new_event();
  OK(cudaEventRecord(event, stream));
  return event;
}

cudaError_t try_to_allocate() {
  void* memory = nullptr;
  return cudaMalloc(&memory, 4);
}

TEST_CASE("captured work runs at each launch of the graph, one launch at a time") {
  const sim::ScopedMachine machine;
  int* value = zeroed_device_ints(1);
  int host_calls = 0;
  cudaStream_t stream = capturing();
  OK(launch(Kernel::increment, {.to = value}, {}, stream));
  OK(cudaLaunchHostFunc(
      stream, [](void* calls) { ++*static_cast<int*>(calls); }, &host_calls));

  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  CHECK(status == cudaStreamCaptureStatusActive);
  std::vector<cudaGraphNode_t> nodes(3);
  std::size_t count = nodes.size();
  OK(cudaGraphGetNodes(graph, nodes.data(), &count));
  CHECK(count == 2);
  cudaGraphNodeType type{};
  OK(cudaGraphNodeGetType(nodes[1], &type));
  CHECK(type == cudaGraphNodeTypeHost);

  cudaGraphExec_t executable = instantiated(stream);
  CHECK(download(value, 1)[0] == 0);
  cudaStream_t other = new_stream();
  for (int i = 0; i < 20; ++i) OK(cudaGraphLaunch(executable, i % 2 == 0 ? stream : other));
  OK(cudaGraphExecDestroy(executable));
  OK(cudaStreamSynchronize(other));
  CHECK(download(value, 1)[0] == 20);
  CHECK(host_calls == 20);
}

TEST_CASE("branches forked by an event run side by side, and must be joined") {
  const sim::ScopedMachine machine;
  int* count = zeroed_device_ints(1);
  cudaStream_t origin = capturing();
  cudaStream_t branch = new_stream();
  OK(cudaStreamWaitEvent(branch, recorded(origin)));
  for (cudaStream_t each : {origin, branch}) {
    OK(launch(Kernel::meet, {.flag = count, .value = 2}, {}, each));
  }
  SECTION("joined") {
    OK(cudaStreamWaitEvent(origin, recorded(branch)));
    OK(cudaGraphLaunch(instantiated(origin), nullptr));
    CHECK(download(count, 1)[0] == 2);
  }
  SECTION("left") { CHECK(end_capture(origin) == cudaErrorStreamCaptureUnjoined); }
  SECTION("ended from the branch") {
    CHECK(end_capture(branch) == cudaErrorStreamCaptureUnmatched);
  }
}

TEST_CASE("what a capture cannot hold is refused and spoils it") {
  const sim::ScopedMachine machine;
  cudaEvent_t outside = recorded(new_stream());
  cudaStream_t stream = capturing(cudaStreamCaptureModeRelaxed, cudaStreamDefault);
  SECTION("stream wait") {
    CHECK(cudaStreamSynchronize(stream) == cudaErrorStreamCaptureUnsupported);
  }
  SECTION("device wait") { CHECK(cudaDeviceSynchronize() == cudaErrorStreamCaptureUnsupported); }
  SECTION("stream's device") {
    int device = 0;
    CHECK(cudaStreamGetDevice(stream, &device) == cudaErrorStreamCaptureUnsupported);
  }
  SECTION("event query") { CHECK(cudaEventQuery(recorded(stream)) == cudaErrorCapturedEvent); }
  SECTION("legacy stream") { CHECK(cudaEventRecord(outside) == cudaErrorStreamCaptureImplicit); }
  SECTION("outside event") {
    CHECK(cudaStreamWaitEvent(stream, outside) == cudaErrorStreamCaptureIsolation);
  }
  SECTION("another capture") {
    CHECK(cudaStreamWaitEvent(stream, recorded(capturing())) == cudaErrorStreamCaptureMerge);
  }
  CHECK(launch(Kernel::store, {}, {}, stream) == cudaErrorStreamCaptureInvalidated);
  CHECK(end_capture(stream) == cudaErrorStreamCaptureInvalidated);
  CHECK(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal) ==
        cudaErrorStreamCaptureUnsupported);
}

TEST_CASE("capture modes decide which threads may allocate") {
  constexpr auto kGlobal = cudaStreamCaptureModeGlobal;
  constexpr auto kLocal = cudaStreamCaptureModeThreadLocal;
  constexpr auto kRelaxed = cudaStreamCaptureModeRelaxed;
  const auto allows = [](cudaStreamCaptureMode of_capture, cudaStreamCaptureMode of_thread,
                         bool same_thread) {
    const sim::ScopedMachine machine;
    cudaStream_t stream = capturing(of_capture);
    bool allowed = false;
    const auto attempt = [&] {
      OK(cudaThreadExchangeStreamCaptureMode(&of_thread));
      allowed = try_to_allocate() == cudaSuccess;
    };
    same_thread ? attempt() : std::thread(attempt).join();
    CHECK((end_capture(stream) == cudaSuccess) == allowed);
    return allowed;
  };
  CHECK_FALSE(allows(kGlobal, kGlobal, true));
  CHECK_FALSE(allows(kGlobal, kGlobal, false));
  CHECK_FALSE(allows(kLocal, kLocal, true));
  CHECK(allows(kLocal, kGlobal, false));
  CHECK(allows(kGlobal, kLocal, false));
  CHECK(allows(kGlobal, kRelaxed, true));
  CHECK(allows(kRelaxed, kGlobal, true));
}

TEST_CASE("external events order a graph with work outside it") {
  const sim::ScopedMachine machine;
  int* value = zeroed_pinned_ints(1);
  load(Kernel::store);
  Gate gate;
  cudaEvent_t before = new_event();
  cudaEvent_t after = new_event();
  cudaStream_t stream = capturing();
  OK(cudaStreamWaitEvent(stream, before, cudaEventWaitExternal));
  OK(launch(Kernel::increment, {.to = value}, {}, stream));
  OK(cudaEventRecordWithFlags(after, stream, cudaEventRecordExternal));
  cudaGraphExec_t executable = instantiated(stream);

  cudaStream_t outside = new_stream();
  gate.hold(outside);
  OK(launch(Kernel::store, {.to = value, .value = 7}, {}, outside));
  OK(cudaEventRecord(before, outside));
  OK(cudaGraphLaunch(executable, stream));
  CHECK(cudaEventQuery(after) == cudaErrorNotReady);
  gate.open();
  OK(cudaEventSynchronize(after));
  CHECK(*value == 8);
}

TEST_CASE("a user object lasts as long as its graphs and their launches") {
  std::atomic<int> destroyed = 0;
  const sim::ScopedMachine machine;
  // Destructors run in turn with host functions.
  const auto destructions = [&] {
    cudaStream_t stream = new_stream();
    OK(cudaLaunchHostFunc(
        stream, [](void*) {}, nullptr));
    OK(cudaStreamSynchronize(stream));
    return destroyed.load();
  };
  Gate gate;
  cudaStream_t stream = capturing();
  gate.hold(stream);
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  OK(cudaUserObjectCreate(
      &object, &destroyed, [](void* count) { ++*static_cast<std::atomic<int>*>(count); }, 1,
      cudaUserObjectNoDestructorSync));
  OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  cudaGraphExec_t executable = instantiated(stream);
  CHECK(destructions() == 0);
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaGraphExecDestroy(executable));
  CHECK(destructions() == 0);
  gate.open();
  OK(cudaStreamSynchronize(stream));
  CHECK(destructions() == 1);
}

TEST_CASE("memory must outlive a graph that uses it") {
  check_dies("after its memory was freed", "", [] {
    int* value = device_ints(1);
    cudaStream_t stream = capturing();
    OK(cudaMemsetAsync(value, 0, sizeof(int), stream));
    cudaGraphExec_t executable = instantiated(stream);
    OK(cudaFree(value));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
  });
}

}  // namespace
}  // namespace ringfold::test
