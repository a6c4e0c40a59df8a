// The kernels, as the handles that cudaLaunchKernel() takes. Their arguments are in code.hpp.
#pragma once

#include <cuda_runtime_api.h>

#include "ringfold/types.hpp"

namespace ringfold::detail::device {

// Takes CollectiveArguments. That of DataType::opaque serves every call that only copies.
const void* collective_kernel(DataType type);
// Takes BatchArguments.
const void* batch_kernel();
// Takes FillArguments, and has one block.
const void* fill_kernel();

// Loads them all on the current device.
cudaError_t load_interpreter();

}  // namespace ringfold::detail::device
