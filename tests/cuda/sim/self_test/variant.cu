// Compiled once for each value of VARIANT.
#include "kernels.hpp"

namespace ringfold::test {
namespace {

__global__ void store_variant(int* to) { *to = VARIANT; }

}  // namespace

template <>
cudaError_t launch_variant<VARIANT>(int* to) {
  void* arguments[] = {&to};
  return cudaLaunchKernel(store_variant, 1, 1, arguments);
}

}  // namespace ringfold::test
