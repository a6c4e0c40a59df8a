// The runtime's functions that make, share and free memory.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "process.hpp"

using namespace ringfold::test::sim;
using Kind = Allocation::Kind;

namespace {

constexpr std::size_t kLargestHostAllocation = std::size_t{1} << 40;

// What any change of the address space does first.
void quiesce(Runtime& runtime, int device) {
  runtime.check_unsafe_call();
  runtime.synchronize_implicitly(device);
}

void* add(Runtime& runtime, AllocationPtr allocation) {
  count(&Counters::allocations);
  void* begin = runtime.memory.add(std::move(allocation));
  runtime.scheduler().protect_idle_memory();
  return begin;
}

void* allocate(Runtime& runtime, Kind kind, std::size_t bytes) {
  const int device = caller().device;
  quiesce(runtime, device);
  if (bytes == 0) return nullptr;
  const std::size_t room = kind == Kind::device ? machine().memory - runtime.memory.used_on(device)
                                                : kLargestHostAllocation;
  require(bytes <= room, cudaErrorMemoryAllocation);
  return add(runtime, std::make_shared<Allocation>(kind, device, bytes));
}

AllocationPtr starting_at(const Runtime& runtime, const void* begin) {
  AllocationPtr allocation = runtime.memory.find(begin);
  require(allocation && allocation->begin() == begin);
  return allocation;
}

void release(Runtime& runtime, Allocation& allocation) {
  quiesce(runtime, allocation.on_device() ? allocation.device() : caller().device);
  if (allocation.kind() != Kind::registered) allocation.check_before_free();
  runtime.memory.remove(allocation);
}

bool is_mapped(const void* begin, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(begin);
  const std::size_t offset = address % getpagesize();
  return msync(reinterpret_cast<void*>(address - offset), bytes + offset, MS_ASYNC) == 0;
}

}  // namespace

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    if (free != nullptr) *free = machine().memory - runtime.memory.used_on(caller().device);
    if (total != nullptr) *total = machine().memory;
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    void*& result = out(pointer);
    result = allocate(runtime, Kind::device, bytes);
  });
}

cudaError_t cudaMallocManaged(void** pointer, std::size_t bytes, unsigned) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    void*& result = out(pointer);
    result = allocate(runtime, Kind::managed, bytes);
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(flags <= (cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined));
    void*& result = out(pointer);
    result = allocate(runtime, Kind::pinned, bytes);
  });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    void*& result = out(pointer);
    result = allocate(runtime, Kind::pinned, bytes);
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    if (pointer == nullptr) return;
    const AllocationPtr allocation = starting_at(runtime, pointer);
    require(allocation->kind() == Kind::device || allocation->kind() == Kind::managed);
    release(runtime, *allocation);
  });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    if (pointer == nullptr) return;
    const AllocationPtr allocation = starting_at(runtime, pointer);
    require(allocation->kind() == Kind::pinned);
    release(runtime, *allocation);
  });
}

cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(pointer != nullptr && bytes > 0 && is_mapped(pointer, bytes));
    quiesce(runtime, caller().device);
    const AllocationPtr known = runtime.memory.find(pointer);
    require(!known || known->kind() == Kind::registered);
    require(!runtime.memory.overlaps(pointer, bytes), cudaErrorHostMemoryAlreadyRegistered);
    add(runtime, std::make_shared<Allocation>(caller().device, pointer, bytes));
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const AllocationPtr known = runtime.memory.find(pointer);
    require(known && known->kind() == Kind::registered, cudaErrorHostMemoryNotRegistered);
    release(runtime, *starting_at(runtime, pointer));
  });
}

cudaError_t cudaHostGetDevicePointer(void** device_pointer, void* host_pointer, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const AllocationPtr known = runtime.memory.find(host_pointer);
    require(flags == 0 && known && !known->on_device());
    out(device_pointer) = host_pointer;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    void* address = const_cast<void*>(pointer);
    cudaPointerAttributes& result = out(attributes);
    result = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
    const AllocationPtr known = runtime.memory.find(pointer);
    if (!known || !known->on_device()) result.hostPointer = address;
    if (!known) return;
    result.device = known->device();
    result.type = known->on_device()               ? cudaMemoryTypeDevice
                  : known->kind() == Kind::managed ? cudaMemoryTypeManaged
                                                   : cudaMemoryTypeHost;
    if (!known->on_device() || runtime.scheduler().reach(caller().device)[known->device()]) {
      result.devicePointer = address;
    }
  });
}

// As with the real driver, a pointer into an allocation yields the handle of the whole.
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const AllocationPtr known = runtime.memory.find(pointer);
    require(known && known->kind() == Kind::device);
    const Export exported = known->exported(runtime.physical(known->device()));
    static_assert(sizeof exported <= sizeof handle->reserved);
    out(handle) = {};
    // Without the padding at its end, so that equal handles have equal bytes.
    std::memcpy(handle->reserved, &exported, offsetof(Export, physical_device) + sizeof(int));
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    void*& result = out(pointer);
    Export from{};
    std::memcpy(&from, handle.reserved, sizeof from);
    require(flags == cudaIpcMemLazyEnablePeerAccess && from.is_genuine());
    require(from.pid != getpid(), cudaErrorDeviceUninitialized);
    const int device = caller().device;
    const bool is_local = from.physical_device == runtime.physical(device);
    const PeerPath& path = machine().paths[runtime.physical(device)][from.physical_device];
    require(is_local || path.access, cudaErrorPeerAccessUnsupported);
    quiesce(runtime, device);
    for (const auto& [begin, range] : runtime.memory.ranges()) {
      if (range->kind() == Kind::imported && range->inode() == from.inode &&
          range->device() == device) {
        ++range->opens;
        result = range->begin();
        return;
      }
    }
    result =
        add(runtime, std::make_shared<Allocation>(device, from, !is_local && path.loses_writes));
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const AllocationPtr import = starting_at(runtime, pointer);
    require(import->kind() == Kind::imported);
    quiesce(runtime, import->device());
    if (--import->opens == 0) runtime.memory.remove(*import);
  });
}
