// Takes the place of cuda_device.cpp where there is no toolkit.

#include "bench/device.hpp"
#include "failure.hpp"

namespace ringfold::cli {

OpenGpu open_cuda(int, bool) {
  throw Failure("--device cuda: no usable GPU: this command was built without the CUDA toolkit",
                kExitNoDevice);
}

}  // namespace ringfold::cli
