// The runtime's functions for streams and events.
#include <algorithm>

#include "process.hpp"

using namespace ringfold::test::sim;

namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

void create_stream(Runtime& runtime, cudaStream_t* stream, unsigned flags, int priority) {
  require(stream != nullptr && flags <= cudaStreamNonBlocking);
  *stream = runtime.create_stream(flags, std::clamp(priority, kGreatestPriority, kLeastPriority));
}

void create_event(Runtime& runtime, cudaEvent_t* event, unsigned flags) {
  require(event != nullptr && flags <= (cudaEventBlockingSync | cudaEventDisableTiming));
  *event = runtime.events.add(Event{.device = caller().device, .flags = flags});
}

// Nothing promises that a capturing stream answers questions, other than about its capture.
std::shared_ptr<Stream> uncaptured(Runtime& runtime, cudaStream_t handle) {
  auto stream = runtime.stream(handle);
  if (stream->capture) stream->capture->invalidate(cudaErrorStreamCaptureUnsupported);
  return stream;
}

// What the host would wait for.
Operations work_of(Runtime& runtime, cudaStream_t handle) {
  const auto stream = uncaptured(runtime, handle);
  Operations work = stream->legacy ? runtime.predecessors(*stream) : stream->frontier;
  runtime.check_unsafe_call();
  return work;
}

Operations work_of(Runtime& runtime, cudaEvent_t handle) {
  const auto event = runtime.events.at(handle);
  if (event->capture) {
    require(!event->capture->ended);
    event->capture->invalidate(cudaErrorCapturedEvent);
  }
  runtime.check_unsafe_call();
  return event->recorded ? Operations{event->recorded} : Operations{};
}

void synchronize(Runtime& runtime, const Operations& work) {
  count(&Counters::synchronizations);
  runtime.scheduler().finish(work);
}

cudaError_t query(Runtime& runtime, const Operations& work) {
  if (runtime.scheduler().poll(work)) return cudaSuccess;
  // A caller that polls in a loop would starve the device of the lock and the core.
  const Unlocked unlocked;
  std::this_thread::yield();
  return cudaErrorNotReady;
}

void record(Runtime& runtime, cudaEvent_t event_handle, cudaStream_t stream_handle,
            unsigned flags) {
  const auto event = runtime.events.at(event_handle);
  const auto stream = runtime.stream(stream_handle);
  require(flags <= cudaEventRecordExternal);
  require(event->device == stream->device, cudaErrorInvalidResourceHandle);
  if (flags == cudaEventRecordExternal) {
    require(stream->capture != nullptr, cudaErrorIllegalState);
    runtime.enqueue(*stream, {.type = cudaGraphNodeTypeEventRecord}, event);
    return;
  }
  if (stream->capture) require(!stream->capture->invalidated, cudaErrorStreamCaptureInvalidated);
  event->recorded = stream->capture ? nullptr : runtime.enqueue(*stream, {});
  event->capture = stream->capture;
  event->captured_frontier = stream->captured_frontier;
}

// Waiting for a captured event draws the stream into that capture.
void join_capture(Stream& stream, const Event& event) {
  Capture& capture = *event.capture;
  require(!capture.ended);
  require(!capture.invalidated, cudaErrorStreamCaptureInvalidated);
  if (stream.legacy) capture.invalidate(cudaErrorStreamCaptureImplicit);
  if (stream.capture && stream.capture != event.capture) {
    stream.capture->invalidated = true;
    capture.invalidate(cudaErrorStreamCaptureMerge);
  }
  stream.capture = event.capture;
  stream.captured_frontier.insert(event.captured_frontier.begin(), event.captured_frontier.end());
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(__func__, [&](Runtime&) {
    if (least != nullptr) *least = kLeastPriority;
    if (greatest != nullptr) *greatest = kGreatestPriority;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return runtime_call(__func__, [&](Runtime& runtime) { create_stream(runtime, stream, 0, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { create_stream(runtime, stream, flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { create_stream(runtime, stream, flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&](Runtime& runtime) { runtime.destroy_stream(stream); });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { out(flags) = runtime.stream(stream)->flags; });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { out(priority) = runtime.stream(stream)->priority; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { out(device) = uncaptured(runtime, stream)->device; });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { out(id) = uncaptured(runtime, stream)->id; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { synchronize(runtime, work_of(runtime, stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { return query(runtime, work_of(runtime, stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream_handle, cudaEvent_t event_handle,
                                unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto stream = runtime.stream(stream_handle);
    const auto event = runtime.events.at(event_handle);
    require(flags <= cudaEventWaitExternal);
    if (flags == cudaEventWaitExternal) {
      require(stream->capture != nullptr, cudaErrorIllegalState);
      runtime.enqueue(*stream, {.type = cudaGraphNodeTypeWaitEvent}, event);
    } else if (event->capture) {
      join_capture(*stream, *event);
    } else if (event->recorded) {
      if (stream->capture) stream->capture->invalidate(cudaErrorStreamCaptureIsolation);
      stream->frontier.push_back(event->recorded);
    }
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(function != nullptr);
    runtime.enqueue(*runtime.stream(stream),
                    {.type = cudaGraphNodeTypeHost, .action = [=] { function(argument); }});
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return runtime_call(__func__, [&](Runtime& runtime) { create_event(runtime, event, 0); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) { create_event(runtime, event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&](Runtime& runtime) { runtime.events.remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&](Runtime& runtime) { record(runtime, event, stream, 0); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) { record(runtime, event, stream, flags); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { synchronize(runtime, work_of(runtime, event)); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { return query(runtime, work_of(runtime, event)); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start_handle, cudaEvent_t end_handle) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto start = runtime.events.at(start_handle);
    const auto end = runtime.events.at(end_handle);
    require(start->recorded && end->recorded && start->device == end->device &&
                ((start->flags | end->flags) & cudaEventDisableTiming) == 0,
            cudaErrorInvalidResourceHandle);
    if (!start->recorded->done || !end->recorded->done) return cudaErrorNotReady;
    const auto elapsed = end->recorded->finished_at - start->recorded->finished_at;
    out(ms) = std::chrono::duration<float, std::milli>(elapsed).count();
    return cudaSuccess;
  });
}
