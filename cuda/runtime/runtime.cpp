#include "cuda/runtime/runtime.hpp"

#include <cstring>

#include "base/errors.hpp"

namespace ringfold::detail::device {
namespace {

ErrorCode code_of(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return ErrorCode::out_of_memory;
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorNoDevice:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion: return ErrorCode::unsupported;
    default: return ErrorCode::system;
  }
}

// For a call whose failure is not reported, and must not be found later as the last error.
bool succeeded(cudaError_t error) {
  if (error != cudaSuccess) cudaGetLastError();
  return error == cudaSuccess;
}

}  // namespace

void fail_cuda(cudaError_t error, std::string_view action) {
  cudaGetLastError();
  fail(code_of(error), "{} failed: {} ({})", action, cudaGetErrorString(error),
       cudaGetErrorName(error));
}

BesideCaptures::BesideCaptures() noexcept
    : exchanged_(succeeded(cudaThreadExchangeStreamCaptureMode(&mode_))) {}

BesideCaptures::~BesideCaptures() {
  if (exchanged_) succeeded(cudaThreadExchangeStreamCaptureMode(&mode_));
}

DeviceMemory allocate_device(std::size_t bytes, std::string_view purpose) {
  void* start = nullptr;
  check(cudaMalloc(&start, bytes),
        fmt::format("allocating {} bytes of device memory for {}", bytes, purpose));
  DeviceMemory memory(static_cast<std::byte*>(start));
  const OwnedStream stream = make_stream();
  check(cudaMemsetAsync(start, 0, bytes, stream.get()), "clearing device memory");
  check(cudaStreamSynchronize(stream.get()), "clearing device memory");
  return memory;
}

PinnedMemory allocate_pinned(std::size_t bytes, std::string_view purpose) {
  void* start = nullptr;
  check(cudaHostAlloc(&start, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        fmt::format("allocating {} bytes of pinned memory for {}", bytes, purpose));
  std::memset(start, 0, bytes);
  return PinnedMemory(static_cast<std::byte*>(start));
}

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a CUDA stream");
  return OwnedStream(stream);
}

OwnedEvent make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating a CUDA event");
  return OwnedEvent(event);
}

}  // namespace ringfold::detail::device
