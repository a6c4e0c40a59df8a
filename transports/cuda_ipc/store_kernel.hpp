#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace ringfold::detail::device {

// Loads the kernel on the current device.
cudaError_t load_store_kernel();

// Enqueues a kernel that stores one word as a flag is stored, and waits for nothing.
cudaError_t launch_store(std::uint64_t* target, std::uint64_t value, cudaStream_t stream);

}  // namespace ringfold::detail::device
