#include "transports/cuda_ipc/devices.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "cuda/runtime/runtime.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail::device {
namespace {

int count_devices() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary) {
    cudaGetLastError();
    fail(ErrorCode::unsupported, "there is no CUDA driver, or it is too old for CUDA {}.{} ({})",
         CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, cudaGetErrorName(error));
  }
  if (error == cudaErrorNoDevice || (error == cudaSuccess && count == 0)) {
    cudaGetLastError();
    fail(ErrorCode::unsupported,
         "there is no CUDA device, or CUDA_VISIBLE_DEVICES hides them all (cudaErrorNoDevice)");
  }
  check(error, "counting CUDA devices");
  return count;
}

}  // namespace

std::vector<Gpu> visible_gpus() {
  std::vector<Gpu> gpus(count_devices());
  int device = 0;
  for (Gpu& gpu : gpus) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device++), "reading a CUDA device's properties");
    std::ranges::copy(properties.uuid.bytes, gpu.uuid.begin());
    gpu.name = properties.name;
    gpu.multiprocessors = properties.multiProcessorCount;
  }
  return gpus;
}

int choose_device(int device, const std::vector<Gpu>& gpus) {
  if (device == kCurrentDevice) check(cudaGetDevice(&device), "asking for the current CUDA device");
  if (device < 0 || device >= std::ssize(gpus)) {
    fail(ErrorCode::invalid_argument, "there is no CUDA device {}: this process sees {}", device,
         gpus.size());
  }
  return device;
}

}  // namespace ringfold::detail::device
