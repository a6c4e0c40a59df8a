// The runtime's copies and fills.
#include <cstring>

#include "process.hpp"

using namespace ringfold::test::sim;
using Kind = Allocation::Kind;

namespace {

// Null for pageable memory.
AllocationPtr range_of(const Runtime& runtime, const void* begin, std::size_t bytes) {
  AllocationPtr range = runtime.memory.find(begin);
  require(begin != nullptr && (!range || range->holds(begin, bytes)));
  return range;
}

bool on_device(const AllocationPtr& range) { return range && range->on_device(); }

void check_direction(cudaMemcpyKind kind, const AllocationPtr& to, const AllocationPtr& from) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyDefault) return;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  require(to_device ? to != nullptr : !on_device(to));
  require(from_device ? from != nullptr : !on_device(from));
}

// Without peer access a copy goes through the host, and a fill fails.
bool is_lost(Runtime& runtime, int device, const AllocationPtr& to) {
  return to && to->kind() == Kind::device && to->device() != device &&
         runtime.scheduler().reach(device)[to->device()] &&
         runtime.path(device, to->device()).loses_writes;
}

void copy(Runtime& runtime, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
          cudaStream_t handle, bool is_async) {
  const auto stream = runtime.stream(handle);
  if (bytes == 0) return;
  const AllocationPtr target = range_of(runtime, to, bytes);
  const AllocationPtr source = range_of(runtime, from, bytes);
  check_direction(kind, target, source);
  Work work{.type = cudaGraphNodeTypeMemcpy};
  if (!is_lost(runtime, stream->device, target))
    work.action = [=] { std::memmove(to, from, bytes); };
  if (target) work.touches.push_back(target);
  if (source) work.touches.push_back(source);
  count(&Counters::copies);
  const OperationPtr operation = runtime.enqueue(*stream, std::move(work));
  if (!operation) return;
  if (!target || !source) {
    // The copy goes first, so that this wait orders nothing that the caller did not.
    runtime.synchronize_implicitly(stream->device);
    runtime.scheduler().finish({operation});
  } else if (!is_async && !(on_device(target) && on_device(source))) {
    count(&Counters::synchronizations);
    runtime.scheduler().finish({operation});
  }
}

void fill(Runtime& runtime, void* to, int value, std::size_t bytes, cudaStream_t handle,
          bool is_async) {
  const auto stream = runtime.stream(handle);
  if (bytes == 0) return;
  const AllocationPtr target = range_of(runtime, to, bytes);
  require(target != nullptr);
  require(!target->on_device() || runtime.scheduler().reach(stream->device)[target->device()]);
  Work work{.type = cudaGraphNodeTypeMemset, .touches = {target}};
  if (!is_lost(runtime, stream->device, target))
    work.action = [=] { std::memset(to, value, bytes); };
  count(&Counters::copies);
  const OperationPtr operation = runtime.enqueue(*stream, std::move(work));
  if (!is_async && !target->on_device()) {
    count(&Counters::synchronizations);
    runtime.scheduler().finish({operation});
  }
}

}  // namespace

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return runtime_call(
      __func__, [&](Runtime& runtime) { copy(runtime, to, from, bytes, kind, nullptr, false); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(
      __func__, [&](Runtime& runtime) { copy(runtime, to, from, bytes, kind, stream, true); });
}

cudaError_t cudaMemset(void* to, int value, std::size_t bytes) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { fill(runtime, to, value, bytes, nullptr, false); });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__,
                      [&](Runtime& runtime) { fill(runtime, to, value, bytes, stream, true); });
}
