// Inline, because the CUDA module and the NCCL adapter each have a CUDA runtime of their own.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace ringfold::detail::device {

// Makes a device the thread's current one, and at its end gives the thread back the context that it
// had, or none. The runtime cannot do that: it calls a thread without a context one on device 0,
// and cudaSetDevice(0) would create a context there.
class DeviceSwitch {
 public:
  DeviceSwitch() = default;
  DeviceSwitch(const DeviceSwitch&) = delete;
  DeviceSwitch& operator=(const DeviceSwitch&) = delete;
  ~DeviceSwitch() {
    if (switched_) driver().set_current(previous_);
  }

  // Call it once.
  [[nodiscard]] cudaError_t to(int device) noexcept {
    int current = 0;
    if (const cudaError_t error = cudaGetDevice(&current); error != cudaSuccess) return error;
    if (driver().get_current == nullptr || driver().set_current == nullptr) {
      return cudaErrorInsufficientDriver;
    }
    if (driver().get_current(&previous_) != CUDA_SUCCESS) return cudaErrorInitializationError;
    if (previous_ != nullptr && current == device) return cudaSuccess;
    const cudaError_t error = cudaSetDevice(device);
    switched_ = error == cudaSuccess;
    return error;
  }

 private:
  struct Driver {
    decltype(&cuCtxGetCurrent) get_current;
    decltype(&cuCtxSetCurrent) set_current;
  };

  // Through the runtime, so that nothing links to the driver.
  static void* find(const char* name) noexcept {
    constexpr unsigned kAsOfCuda = 12000;
    void* function = nullptr;
    const cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, &function, kAsOfCuda, cudaEnableDefault, nullptr);
    return error == cudaSuccess ? function : nullptr;
  }

  static const Driver& driver() noexcept {
    static const Driver found{
        reinterpret_cast<decltype(Driver::get_current)>(find("cuCtxGetCurrent")),
        reinterpret_cast<decltype(Driver::set_current)>(find("cuCtxSetCurrent"))};
    return found;
  }

  CUcontext previous_ = nullptr;
  bool switched_ = false;
};

}  // namespace ringfold::detail::device
