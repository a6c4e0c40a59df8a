#include <fmt/core.h>

#include "tests/cuda/kernels/job_kernel.hpp"
#include "tests/cuda/kernels/machine.hpp"

namespace ringfold::test {

bool open_device() {
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  if (error != cudaSuccess) fmt::print("SKIPPED: no GPU ({})\n", cudaGetErrorString(error));
  return error == cudaSuccess;
}

unsigned most_threads() { return kMostJobThreads; }

}  // namespace ringfold::test
