#include <cuda_runtime_api.h>

#include <cstdio>
#include <stdexcept>

#include "tests/api/checks.hpp"
#include "tests/cuda/collectives/platform.hpp"

namespace ringfold::test {
namespace {

long count_devices() {
  static const long kFound = [] {
    SharedCount found;
    const std::string lack = run_ranks(1, Ranks::processes, [&](int) {
      int devices = 0;
      const cudaError_t error = cudaGetDeviceCount(&devices);
      if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
      EXPECT(devices > 0);
      for (int i = 0; i < devices; ++i) found.add();
    });
    if (!lack.empty()) std::printf("SKIPPED: there is no CUDA device: %s", lack.c_str());
    return found.get();
  }();
  return kFound;
}

}  // namespace

const bool kSimulated = false;

std::size_t slot_bytes() { return 128 << 10; }
// Ranks that share a GPU have at most half of the blocks each.
std::size_t lap_bytes() { return count_devices() == 1 ? 8 << 20 : 16 << 20; }

bool has_device() { return count_devices() > 0; }
bool is_crowded() { return count_devices() == 1 && !long_run(); }

// Streams that share a hardware queue run in turn, so ranks that are threads would deadlock.
void set_up_platform(Ranks kind) {
  if (kind == Ranks::threads) set_variable("CUDA_DEVICE_MAX_CONNECTIONS", "32");
}

}  // namespace ringfold::test
