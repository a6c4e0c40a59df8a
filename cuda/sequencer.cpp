#include "cuda/sequencer.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"

namespace ringfold::detail::device {
namespace {

constexpr std::string_view kOrdering = "ordering a launch after the group's last";

void require_usable(cudaError_t error) {
  if (error == cudaSuccess) return;
  if (error != cudaErrorInvalidResourceHandle && error != cudaErrorInvalidValue &&
      error != cudaErrorContextIsDestroyed && error != cudaErrorStreamCaptureImplicit &&
      error != cudaErrorStreamCaptureInvalidated) {
    fail_cuda(error, "asking about the stream");
  }
  cudaGetLastError();
  fail(ErrorCode::invalid_argument, "the stream cannot be used: {} ({})", cudaGetErrorString(error),
       cudaGetErrorName(error));
}

}  // namespace

Sequencer::Sequencer(std::function<void()> announce)
    : announce_(std::move(announce)), latest_(make_event()) {
  check(cudaGetDevice(&device_), "asking for the current CUDA device");
}

void Sequencer::begin(cudaStream_t stream, const std::shared_ptr<void>& resources) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  require_usable(cudaStreamGetCaptureInfo(stream, &status, &id, &graph));
  if (status == cudaStreamCaptureStatusInvalidated) {
    require_usable(cudaErrorStreamCaptureInvalidated);
  }
  stream_ = stream;
  captured_ = nullptr;
  keepsake_ = nullptr;
  if (status == cudaStreamCaptureStatusActive) {
    begin_in_graph(id, graph, resources);
  } else {
    begin_at_once();
  }
}

// A stream that is capturing refuses both of these questions.
void Sequencer::begin_at_once() {
  unsigned long long id = 0;
  require_usable(cudaStreamGetId(stream_, &id));
  if (id != latest_stream_) {
    int device = 0;
    require_usable(cudaStreamGetDevice(stream_, &device));
    if (device != device_) {
      fail(ErrorCode::invalid_argument,
           "the stream belongs to device {}, but the group's device is {}", device, device_);
    }
  }
  if (id != latest_stream_ || ever_captured_) {
    check(cudaStreamWaitEvent(stream_, latest_.get(), cudaEventWaitDefault), kOrdering);
  }
  latest_stream_ = id;
}

void Sequencer::begin_in_graph(unsigned long long id, cudaGraph_t graph,
                               const std::shared_ptr<void>& resources) {
  ever_captured_ = true;
  const auto keepsake = std::make_shared<Keepsake>(Keepsake{resources, announce_});
  auto held = std::make_unique<std::shared_ptr<Keepsake>>(keepsake);
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(
            &object, held.get(),
            [](void* pointer) { delete static_cast<std::shared_ptr<Keepsake>*>(pointer); }, 1,
            cudaUserObjectNoDestructorSync),
        "making a graph hold the group's memory");
  static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): the object owns it.
  if (const cudaError_t error =
          cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
      error != cudaSuccess) {
    cudaUserObjectRelease(object, 1);
    fail_cuda(error, "making a graph hold the group's memory");
  }
  keepsake_ = keepsake.get();

  // Between the branches of one graph only an edge gives order.
  std::erase_if(captures_, [](const Capture& capture) { return capture.keepsake.expired(); });
  const auto known = std::find_if(captures_.begin(), captures_.end(),
                                  [&](const Capture& capture) { return capture.id == id; });
  if (known != captures_.end()) {
    captured_ = known->latest.get();
    check(cudaStreamWaitEvent(stream_, captured_, cudaEventWaitDefault), kOrdering);
  } else {
    captured_ = captures_.emplace_back(Capture{id, make_event(), keepsake}).latest.get();
    check(cudaStreamWaitEvent(stream_, latest_.get(), cudaEventWaitExternal), kOrdering);
  }
}

void Sequencer::announce() {
  if (!announce_) return;
  if (keepsake_ == nullptr) {
    announce_();
    return;
  }
  check(
      cudaLaunchHostFunc(
          stream_, [](void* keepsake) { static_cast<Keepsake*>(keepsake)->announce(); }, keepsake_),
      "making a graph wake the proxy");
}

void Sequencer::end() {
  if (captured_ == nullptr) {
    check(cudaEventRecord(latest_.get(), stream_), kOrdering);
    return;
  }
  check(cudaEventRecordWithFlags(latest_.get(), stream_, cudaEventRecordExternal), kOrdering);
  check(cudaEventRecord(captured_, stream_), kOrdering);
}

cudaError_t Sequencer::query() const noexcept {
  const BesideCaptures beside_captures;
  const cudaError_t state = cudaEventQuery(latest_.get());
  if (state != cudaSuccess && state != cudaErrorNotReady) cudaGetLastError();
  return state;
}

}  // namespace ringfold::detail::device
