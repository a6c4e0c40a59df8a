// Kernels that each break one rule of compiled_code.hpp. They are never run.

#include <cuda/atomic>

namespace {

template <cuda::thread_scope kScope>
__device__ auto flag(unsigned* word) {
  return cuda::atomic_ref<unsigned, kScope>(*word);
}

}  // namespace

extern "C" {

__global__ void device_scope_load(unsigned* words) {
  words[1] = flag<cuda::thread_scope_device>(words).load(cuda::std::memory_order_acquire);
}

__global__ void block_scope_store(unsigned* words) {
  flag<cuda::thread_scope_block>(words).store(1, cuda::std::memory_order_release);
}

__global__ void block_scope_counter(unsigned* words) {
  flag<cuda::thread_scope_block>(words).fetch_add(1, cuda::std::memory_order_relaxed);
}

__global__ void device_scope_fence() { __threadfence(); }

__global__ void volatile_flag(volatile unsigned* word) { *word = 1; }

__global__ void relaxed_flags(unsigned* words) {
  const auto word = flag<cuda::thread_scope_system>(words);
  word.store(word.load(cuda::std::memory_order_relaxed) + 1, cuda::std::memory_order_relaxed);
}

__global__ void restricted_source(const int* __restrict__ from, int* __restrict__ to) {
  to[threadIdx.x] = from[threadIdx.x];
}

__global__ void fused_sum(float* numbers) { numbers[0] = fmaf(numbers[1], numbers[2], numbers[3]); }

__global__ void indexed_array(unsigned* words) {
  unsigned counts[64] = {};
  for (unsigned i = 1; i < words[0]; ++i) ++counts[words[i] % 64];
  words[0] = counts[words[1] % 64];
}

// 64 registers are too few.
__global__ void __launch_bounds__(1024) spilling(unsigned* words) {
  unsigned kept[80];
#pragma unroll
  for (int i = 0; i < 80; ++i) kept[i] = words[threadIdx.x + 1024 * i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 80; ++i) words[1024 * i - threadIdx.x] = kept[i];
}

// Its accesses are wide, but each load waits for a store.
__global__ void serial_copy(const uint4* from, uint4* to) {
#pragma unroll
  for (int i = 0; i < 8; ++i) to[i] = from[i];
}
}
