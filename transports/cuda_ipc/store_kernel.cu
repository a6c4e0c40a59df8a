#include "transports/cuda_ipc/store_kernel.hpp"

#include <cuda_runtime.h>

#include <cuda/atomic>

namespace ringfold::detail::device {
namespace {

__global__ void store_word(std::uint64_t* target, std::uint64_t value) {
  cuda::atomic_ref<std::uint64_t, cuda::thread_scope_system>(*target).store(
      value, cuda::memory_order_release);
}

}  // namespace

cudaError_t load_store_kernel() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, store_word);
}

cudaError_t launch_store(std::uint64_t* target, std::uint64_t value, cudaStream_t stream) {
  void* arguments[] = {&target, &value};
  return cudaLaunchKernel(store_word, dim3(1), dim3(1), arguments, 0, stream);
}

}  // namespace ringfold::detail::device
