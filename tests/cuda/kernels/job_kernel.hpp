// A kernel that is only reduce_copy(), for its tests and its benchmark.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/kernels/reduce_job.hpp"

namespace ringfold::test {

inline constexpr unsigned kMostJobThreads = 512;

// The blocks share the job, each taking one run of its bytes. Its two arrays lie in device memory,
// and it has at most kMaxRanks destinations. The kernel is that of job.type's class, even if
// the job only copies.
cudaError_t launch_job(const detail::device::ReduceJob& job, unsigned blocks, unsigned threads,
                       cudaStream_t stream);

}  // namespace ringfold::test
