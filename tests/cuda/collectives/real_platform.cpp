#include <cuda_runtime_api.h>

#include <cstdio>
#include <stdexcept>

#include "tests/api/checks.hpp"
#include "tests/cuda/collectives/platform.hpp"

namespace ringfold::test {

const bool kSimulated = false;

std::size_t slot_bytes() { return 128 << 10; }
std::size_t lap_bytes() { return 16 << 20; }

bool has_device() {
  static const bool kFound = [] {
    const std::string lack = run_ranks(1, Ranks::processes, [](int) {
      int devices = 0;
      const cudaError_t error = cudaGetDeviceCount(&devices);
      if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
      EXPECT(devices > 0);
    });
    if (!lack.empty()) std::printf("SKIPPED: there is no CUDA device: %s", lack.c_str());
    return lack.empty();
  }();
  return kFound;
}

// Streams that share a hardware queue run in turn, so ranks that are threads would deadlock.
void set_up_platform() { set_variable("CUDA_DEVICE_MAX_CONNECTIONS", "32"); }

}  // namespace ringfold::test
