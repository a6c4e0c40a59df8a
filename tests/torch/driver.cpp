// What PyTorch asks of CUDA's driver, over the simulator. It is preloaded, as libcuda.so.1, so that
// PyTorch's own streams, events and caching allocator run there. Its kernels do not.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string_view>

namespace {

using Lookup = decltype(&cudaGetDriverEntryPointByVersion);

CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

void* of_simulator(const char* symbol) {
  const auto lookup =
      reinterpret_cast<Lookup>(dlsym(RTLD_NEXT, "cudaGetDriverEntryPointByVersion"));
  void* function = nullptr;
  lookup(symbol, &function, CUDA_VERSION, 0, nullptr);
  return function;
}

}  // namespace

// PyTorch looks up many functions that it then does not call.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  const std::string_view name = symbol;
  *function = name == "cuCtxGetCurrent" || name == "cuCtxSetCurrent"
                  ? of_simulator(symbol)
                  : reinterpret_cast<void*>(unsupported);
  if (found != nullptr) *found = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}
