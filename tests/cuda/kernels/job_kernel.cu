#include "tests/cuda/kernels/job_kernel.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "cuda/kernels/reduce_copy.cuh"

namespace ringfold::test {

using namespace detail::device;

template <typename Class>
__global__ void __launch_bounds__(kMostJobThreads)
    run_job(const __grid_constant__ ReduceJob whole, std::uint64_t bytes_per_block) {
  __shared__ ReduceJob job;
  __shared__ const std::byte* sources[kMaxRanks];
  __shared__ std::byte* destinations[kMaxRanks];

  const std::uint64_t begin = blockIdx.x * bytes_per_block;
  if (begin > whole.bytes) return;
  for (unsigned i = threadIdx.x; i < whole.source_count; i += blockDim.x)
    sources[i] = whole.sources[i] + begin;
  for (unsigned i = threadIdx.x; i < whole.destination_count; i += blockDim.x)
    destinations[i] = whole.destinations[i] + begin;
  if (threadIdx.x == 0) {
    job = whole;
    job.sources = sources;
    job.destinations = destinations;
    job.bytes = std::min(bytes_per_block, whole.bytes - begin);
  }
  __syncthreads();
  reduce_copy<Class>(job);
}

template <std::size_t... kClasses>
static auto job_kernels(std::index_sequence<kClasses...>) {
  return std::array{&run_job<TypeClass<kClasses>>...};
}

cudaError_t launch_job(const ReduceJob& job, unsigned blocks, unsigned threads,
                       cudaStream_t stream) {
  // Whole cache lines for each block.
  constexpr std::uint64_t kGrain = 128;
  std::uint64_t bytes_per_block = (job.bytes / blocks / kGrain + 1) * kGrain;
  ReduceJob whole = job;
  void* arguments[] = {&whole, &bytes_per_block};
  const auto kernel = job_kernels(std::make_index_sequence<kTypeClassCount>())[class_of(job.type)];
  return cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), arguments, 0, stream);
}

}  // namespace ringfold::test
