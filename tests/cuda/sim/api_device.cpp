// The runtime's functions for devices, peers and errors.
#include <cuda.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <utility>

#include "process.hpp"

using namespace ringfold::test::sim;

namespace {

cudaDeviceProp properties_of(int physical_device) {
  const Machine& installed = machine();
  cudaDeviceProp device{};
  std::snprintf(device.name, sizeof device.name, "Simulated GPU");
  device.uuid = uuid_of(physical_device);
  device.pciBusID = 0x10 + physical_device;
  device.major = 9;
  device.totalGlobalMem = installed.memory;
  device.sharedMemPerBlock = 48 << 10;
  device.regsPerBlock = 64 << 10;
  device.warpSize = 32;
  device.multiProcessorCount = installed.multiprocessors;
  device.maxBlocksPerMultiProcessor = installed.blocks_per_multiprocessor;
  device.maxThreadsPerBlock = installed.threads_per_block;
  device.maxThreadsPerMultiProcessor =
      installed.threads_per_block * installed.blocks_per_multiprocessor;
  std::ranges::fill(device.maxThreadsDim, 1);
  std::ranges::fill(device.maxGridSize, 1);
  device.maxThreadsDim[0] = installed.threads_per_block;
  device.maxGridSize[0] = INT_MAX;
  device.l2CacheSize = 1 << 20;
  device.asyncEngineCount = 2;
  device.concurrentKernels = device.unifiedAddressing = device.streamPrioritiesSupported = 1;
  device.canMapHostMemory = device.hostRegisterSupported = 1;
  device.canUseHostPointerForRegisteredMem = 1;
  device.managedMemory = device.concurrentManagedAccess = 1;
  return device;
}

int attribute_of(const cudaDeviceProp& device, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX: return device.maxThreadsPerBlock;
    case cudaDevAttrMaxGridDimX: return device.maxGridSize[0];
    case cudaDevAttrMaxSharedMemoryPerBlock: return static_cast<int>(device.sharedMemPerBlock);
    case cudaDevAttrMaxRegistersPerBlock: return device.regsPerBlock;
    case cudaDevAttrWarpSize: return device.warpSize;
    case cudaDevAttrClockRate: return 1'000'000;  // kHz: clock64() counts nanoseconds
    case cudaDevAttrMultiProcessorCount: return device.multiProcessorCount;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return device.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return device.maxThreadsPerMultiProcessor;
    case cudaDevAttrL2CacheSize: return device.l2CacheSize;
    case cudaDevAttrAsyncEngineCount: return device.asyncEngineCount;
    case cudaDevAttrComputeCapabilityMajor: return device.major;
    case cudaDevAttrComputeCapabilityMinor: return device.minor;
    case cudaDevAttrPciDomainId: return device.pciDomainID;
    case cudaDevAttrPciBusId: return device.pciBusID;
    case cudaDevAttrPciDeviceId: return device.pciDeviceID;
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess: return 1;
    case cudaDevAttrComputeMode:
    case cudaDevAttrIntegrated:
    case cudaDevAttrKernelExecTimeout:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrHostNativeAtomicSupported:
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrMemoryPoolsSupported:
    case cudaDevAttrMpsEnabled: return 0;
    default: die("device attribute %d is not simulated", attribute);
  }
}

// A device's context is known by the address of its element.
std::array<char, kMaxDevices> contexts;

CUresult get_current_context(CUcontext* context) {
  const Locked locked;
  *context =
      caller().has_context ? reinterpret_cast<CUcontext>(&contexts[caller().device]) : nullptr;
  return CUDA_SUCCESS;
}

CUresult set_current_context(CUcontext context) {
  const Locked locked;
  caller().has_context = context != nullptr;
  caller().device =
      context != nullptr ? static_cast<int>(reinterpret_cast<char*>(context) - contexts.data()) : 0;
  return CUDA_SUCCESS;
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  if (std::string_view(symbol) == "cuCtxGetCurrent") {
    *function = reinterpret_cast<void*>(get_current_context);
  } else if (std::string_view(symbol) == "cuCtxSetCurrent") {
    *function = reinterpret_cast<void*>(set_current_context);
  } else {
    die("the driver's %s is not simulated", symbol);
  }
  if (found != nullptr) *found = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() {
  const Locked locked;
  return std::exchange(caller().last_error, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  const Locked locked;
  return caller().last_error;
}

cudaError_t cudaDriverGetVersion(int* version) {
  if (version == nullptr) return cudaErrorInvalidValue;
  const Locked locked;
  *version = machine().driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&](Runtime& runtime) { out(count) = runtime.device_count(); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&](Runtime&) { out(device) = caller().device; });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    runtime.physical(device);
    initialize_device(device);
    caller().device = device;
    caller().has_context = true;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    out(properties) = properties_of(runtime.physical(device));
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    out(value) = attribute_of(properties_of(runtime.physical(device)), attribute);
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(text != nullptr && length > 0);
    std::snprintf(text, length, "0000:%02X:00.0", properties_of(runtime.physical(device)).pciBusID);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [&](Runtime& runtime) {
    runtime.check_not_capturing(caller().device);
    runtime.check_unsafe_call();
    count(&Counters::synchronizations);
    runtime.scheduler().finish_device(caller().device);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    out(can) = runtime.path(device, peer).access && device != peer;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const int device = caller().device;
    require(flags == 0);
    require(peer != device, cudaErrorInvalidDevice);
    // The header says cudaErrorInvalidDevice; the driver is known to say this.
    require(runtime.path(device, peer).access, cudaErrorPeerAccessUnsupported);
    require(!runtime.scheduler().reach(device)[peer], cudaErrorPeerAccessAlreadyEnabled);
    initialize_device(peer);
    runtime.scheduler().set_reach(device, peer, true);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const int device = caller().device;
    require(runtime.physical(peer) != runtime.physical(device), cudaErrorInvalidDevice);
    require(runtime.scheduler().reach(device)[peer], cudaErrorPeerAccessNotEnabled);
    runtime.scheduler().set_reach(device, peer, false);
  });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(from != to, cudaErrorInvalidDevice);
    const PeerPath& path = runtime.path(from, to);
    switch (attribute) {
      case cudaDevP2PAttrPerformanceRank: out(value) = path.performance_rank; break;
      case cudaDevP2PAttrAccessSupported: out(value) = path.access; break;
      case cudaDevP2PAttrNativeAtomicSupported:
        out(value) = path.access && path.native_atomics;
        break;
      default: throw Refusal{cudaErrorInvalidValue};
    }
  });
}
