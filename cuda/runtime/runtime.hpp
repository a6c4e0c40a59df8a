// The CUDA runtime, with errors as exceptions and resources as owners.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string_view>

#include "cuda/runtime/device_switch.hpp"

namespace ringfold::detail::device {

// Throws "<action> failed: <what CUDA says>", with the code that fits, and clears CUDA's last
// error.
[[noreturn]] void fail_cuda(cudaError_t error, std::string_view action);

inline void check(cudaError_t error, std::string_view action) {
  if (error != cudaSuccess) fail_cuda(error, action);
}

// Makes a device the thread's current one for a while. Nearly every CUDA call needs one around it,
// or it creates a context on device 0 if the thread has none.
class OnDevice {
 public:
  explicit OnDevice(int device) { check(switch_.to(device), "choosing a CUDA device"); }

 private:
  DeviceSwitch switch_;
};

// Lets this thread allocate and wait while the program captures a graph elsewhere.
class BesideCaptures {
 public:
  BesideCaptures() noexcept;
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures();

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  bool exchanged_;
};

template <auto Release>
struct Releaser {
  template <typename Handle>
  void operator()(Handle handle) const noexcept {
    if (Release(handle) != cudaSuccess) cudaGetLastError();
  }
};

// Allocating and freeing either kind of memory may wait for every kernel on the device.
using DeviceMemory = std::unique_ptr<std::byte, Releaser<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Releaser<cudaFreeHost>>;
using OwnedStream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using OwnedEvent = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;

// All on the current device. Memory comes zeroed; pinned memory has one address for the host and
// for all devices. `purpose` is for the error, as in "allocating 5 bytes for <purpose>".
DeviceMemory allocate_device(std::size_t bytes, std::string_view purpose);
PinnedMemory allocate_pinned(std::size_t bytes, std::string_view purpose);
// It does not synchronise with the default stream.
OwnedStream make_stream();
// It keeps no time.
OwnedEvent make_event();

}  // namespace ringfold::detail::device
