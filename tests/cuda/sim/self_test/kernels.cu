#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/atomic>

#include "kernels.hpp"

namespace ringfold::test {
namespace {

using Flag = cuda::atomic_ref<int, cuda::thread_scope_system>;

__device__ __forceinline__ int thread_index() {
  return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
}

__device__ __noinline__ void await(const int* flag, int value) {
  while (Flag(*const_cast<int*>(flag)).load(cuda::memory_order_acquire) < value) __nanosleep(100);
}

__global__ void __launch_bounds__(1024) store(const __grid_constant__ Arguments with) {
  with.to[thread_index()] = with.value + thread_index();
}

__global__ void increment(Arguments with) { ++*with.to; }

__global__ void copy_vector(Arguments with) {
  __stcg(reinterpret_cast<uint4*>(with.to), __ldcg(reinterpret_cast<const uint4*>(with.from)));
}

__global__ void copy_indirect(Arguments with) {
  *with.to = **reinterpret_cast<int* const*>(with.from);
}

__global__ void rotate(Arguments with) {
  __shared__ int indices[1024];
#pragma unroll
  for (int round = 0; round < 3; ++round) {
    indices[threadIdx.x] = thread_index() + round - 2;
    if (with.bug != Bug::no_barrier) __syncthreads();
    with.to[thread_index()] = indices[(threadIdx.x + 1) % blockDim.x];
    __syncthreads();
  }
}

__global__ void vote(Arguments with) {
  if (threadIdx.x == blockDim.x - 1) return;
  const int count = __syncthreads_count(thread_index() < with.value);
  const int any = __syncthreads_or(thread_index() < with.value);
  const int all = __syncthreads_and(thread_index() < with.value);
  if (threadIdx.x != 0) return;
  with.to[0] = count;
  with.to[1] = any;
  with.to[2] = all;
}

__global__ void diverge(Arguments) {
  if (threadIdx.x % 2 == 0) __syncthreads();
  if (threadIdx.x % 2 == 1) __syncthreads();
}

__global__ void log_threads(Arguments with) { with.to[atomicAdd(with.flag, 1)] = thread_index(); }

__global__ void await_flag(Arguments with) { await(with.flag, with.value); }

__global__ void await_together(Arguments with) {
  while (__syncthreads_or(threadIdx.x == 0 && Flag(*with.flag).load() < with.value) != 0) {
    if (threadIdx.x == 0) __nanosleep(100);
  }
}

__global__ void meet(Arguments with) {
  if (threadIdx.x == 0) atomicAdd(with.flag, 1);
  await(with.flag, with.value);
}

__global__ void send(Arguments with) {
  with.to[thread_index()] = with.value + thread_index();
  if (with.bug != Bug::no_barrier) __syncthreads();
  if (threadIdx.x != 0) return;
  Flag(*with.flag)
      .store(with.value, with.bug == Bug::relaxed_flag ? cuda::memory_order_relaxed
                                                       : cuda::memory_order_release);
}

__global__ void receive(Arguments with) {
  if (threadIdx.x == 0) await(with.flag, with.value);
  __syncthreads();
  with.to[thread_index()] = with.from[thread_index()];
}

__global__ void pass_ring(Arguments with) {
  __shared__ int first;
  if (threadIdx.x == 0) first = with.flag[blockIdx.x];
  __syncthreads();
  for (int step = first + 1; step <= first + with.value; ++step) {
    if (threadIdx.x == 0) {
      Flag(with.to[blockIdx.x]).store(step, cuda::memory_order_release);
      await(with.from + blockIdx.x, step);
      with.flag[blockIdx.x] = step;
    }
    __syncthreads();
  }
}

__global__ void add_halves(Arguments with) {
  const auto value = static_cast<float>(with.value);
  with.to[0] = static_cast<int>(__half2float(__hadd(__float2half(value), __float2half(1))));
  with.to[1] = static_cast<int>(__bfloat162float(__float2bfloat16(value + 1)));
}

}  // namespace

const void* load(Kernel kernel) {
  using Function = void (*)(Arguments);
  constexpr Function kFunctions[] = {store, increment, copy_vector, copy_indirect, rotate,
                                     vote,  diverge,   log_threads, await_flag,    await_together,
                                     meet,  send,      receive,     pass_ring,     add_halves};
  const Function function = kFunctions[static_cast<int>(kernel)];
  cudaFuncAttributes attributes{};
  cudaFuncGetAttributes(&attributes, function);
  return reinterpret_cast<const void*>(function);
}

}  // namespace ringfold::test
