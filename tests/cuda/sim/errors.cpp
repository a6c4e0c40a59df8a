#include "errors.hpp"

#include <cuda_runtime_api.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace ringfold::test::sim {
namespace {

struct Description {
  cudaError_t error;
  const char* name;
  const char* text;
};

#define DESCRIBE(error, text) \
  { error, #error, text }
constexpr Description kDescriptions[] = {
    DESCRIBE(cudaSuccess, "no error"),
    DESCRIBE(cudaErrorInvalidValue, "invalid argument"),
    DESCRIBE(cudaErrorMemoryAllocation, "out of memory"),
    DESCRIBE(cudaErrorInitializationError, "initialization error"),
    DESCRIBE(cudaErrorCudartUnloading, "driver shutting down"),
    DESCRIBE(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    DESCRIBE(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    DESCRIBE(cudaErrorStubLibrary, "CUDA driver is a stub library"),
    DESCRIBE(cudaErrorInsufficientDriver,
             "CUDA driver version is insufficient for CUDA runtime version"),
    DESCRIBE(cudaErrorInvalidDeviceFunction, "invalid device function"),
    DESCRIBE(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    DESCRIBE(cudaErrorInvalidDevice, "invalid device ordinal"),
    DESCRIBE(cudaErrorDeviceUninitialized, "invalid device context"),
    DESCRIBE(cudaErrorMapBufferObjectFailed, "mapping of buffer object failed"),
    DESCRIBE(cudaErrorNoKernelImageForDevice,
             "no kernel image is available for execution on the device"),
    DESCRIBE(cudaErrorPeerAccessUnsupported,
             "peer access is not supported between these two devices"),
    DESCRIBE(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    DESCRIBE(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    DESCRIBE(cudaErrorNotReady, "device not ready"),
    DESCRIBE(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    DESCRIBE(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    DESCRIBE(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
    DESCRIBE(cudaErrorPeerAccessNotEnabled, "peer access has not been enabled"),
    DESCRIBE(cudaErrorTooManyPeers, "peer mapping resources exhausted"),
    DESCRIBE(cudaErrorHostMemoryAlreadyRegistered,
             "part or all of the requested memory range is already mapped"),
    DESCRIBE(cudaErrorHostMemoryNotRegistered,
             "pointer does not correspond to a registered memory region"),
    DESCRIBE(cudaErrorLaunchFailure, "unspecified launch failure"),
    DESCRIBE(cudaErrorNotPermitted, "operation not permitted"),
    DESCRIBE(cudaErrorNotSupported, "operation not supported"),
    DESCRIBE(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    DESCRIBE(cudaErrorStreamCaptureInvalidated,
             "operation failed due to a previous error during capture"),
    DESCRIBE(cudaErrorStreamCaptureMerge,
             "operation would result in a merge of separate capture sequences"),
    DESCRIBE(cudaErrorStreamCaptureUnmatched,
             "capture was not ended in the same stream as it began"),
    DESCRIBE(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
    DESCRIBE(cudaErrorStreamCaptureIsolation,
             "dependency created on uncaptured work in another stream"),
    DESCRIBE(cudaErrorStreamCaptureImplicit,
             "operation would make the legacy stream depend on a capturing blocking stream"),
    DESCRIBE(cudaErrorCapturedEvent,
             "operation not permitted on an event last recorded in a capturing stream"),
    DESCRIBE(cudaErrorStreamCaptureWrongThread,
             "attempt to terminate a thread-local capture sequence from another thread"),
    DESCRIBE(cudaErrorUnknown, "unknown error"),
};
#undef DESCRIBE

Description describe(cudaError_t error) {
  for (const Description& description : kDescriptions) {
    if (description.error == error) return description;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

void die(const char* format, ...) {
  std::array<char, 1024> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "CUDA simulator: %s\n", text.data());
  std::abort();
}

}  // namespace ringfold::test::sim

using namespace ringfold::test::sim;

const char* cudaGetErrorName(cudaError_t error) { return describe(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return describe(error).text; }

#ifdef RINGFOLD_SIM_REPORTS_ALIGNMENT
// A GPU refuses a misaligned access, so kernels get -fsanitize=alignment in every build. This
// answers it where there is no sanitizer runtime.
struct SourceLine {
  const char* file;
  std::uint32_t line;
};
extern "C" void __ubsan_handle_type_mismatch_v1_abort(const SourceLine* at, const void* address) {
  die("misaligned address %p in block %u, thread %u, at %s:%u", address, blockIdx.x, threadIdx.x,
      at->file, at->line);
}
#endif
