// The way into every runtime function: injected errors, counting, and lazy initialisation.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <type_traits>

#include "control.hpp"
#include "errors.hpp"
#include "lock.hpp"
#include "runtime.hpp"

namespace ringfold::test::sim {

// What the runtime keeps for each host thread.
struct Caller {
  int device = 0;
  bool has_context = false;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  std::array<std::shared_ptr<Stream>, kMaxDevices> own_streams;
  const char* function = "";  // the one that it is in
};

// These need the lock.
Caller& caller();
const Machine& machine();
void count(std::uint64_t Counters::*counter);
void initialize_device(int device);
Runtime& enter(const char* function);

// Runs body(runtime) under the lock. It may return cudaErrorNotReady, which is no failure.
template <class Body>
cudaError_t runtime_call(const char* function, Body body) {
  const Locked locked;
  try {
    Runtime& runtime = enter(function);
    if constexpr (std::is_void_v<decltype(body(runtime))>) {
      body(runtime);
      return cudaSuccess;
    } else {
      return body(runtime);
    }
  } catch (const Refusal& refusal) {
    return caller().last_error = refusal.error;
  }
}

}  // namespace ringfold::test::sim
