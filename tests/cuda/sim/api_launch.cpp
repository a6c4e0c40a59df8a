// The runtime's functions for kernels.
#include <climits>
#include <cstring>
#include <map>

#include "process.hpp"

using namespace ringfold::test::sim;

namespace {

constexpr std::size_t kMostArgumentBytes = 32764;
// Added to a pointer, it makes an address that no process can map.
constexpr std::uintptr_t kUnreachable = std::uintptr_t{1} << 54;

struct Signature {
  KernelThunk thunk;
  std::vector<std::size_t> sizes;
};

// Like the code that it describes, this outlasts a reset.
std::map<const void*, Signature>& signatures() {
  static auto* const known = new std::map<const void*, Signature>;
  return *known;
}

[[gnu::constructor]] void make_signatures_before_any_thread() { signatures(); }

Signature load(Runtime& runtime, const void* kernel) {
  require(signatures().contains(kernel), cudaErrorInvalidDeviceFunction);
  runtime.load(kernel, caller().device);
  return signatures().at(kernel);
}

// Page protection cannot tell one device's threads from another's, so the pointers to peers that a
// kernel is given are changed to do what its device would.
void redirect_peer_pointers(Runtime& runtime, int device, std::byte* bytes, std::size_t size) {
  for (std::size_t offset = 0; offset + sizeof(void*) <= size; offset += sizeof(void*)) {
    std::byte* pointer = nullptr;
    std::memcpy(&pointer, bytes + offset, sizeof pointer);
    const AllocationPtr target = runtime.memory.find(pointer);
    if (!target || !target->on_device() || target->device() == device) continue;
    if (!runtime.scheduler().reach(device)[target->device()]) {
      pointer =
          reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(pointer) | kUnreachable);
    } else if (target->kind() == Allocation::Kind::device &&
               runtime.path(device, target->device()).loses_writes) {
      pointer = target->decoy_of(pointer);
    }
    std::memcpy(bytes + offset, &pointer, sizeof pointer);
  }
}

void copy_arguments(Runtime& runtime, const Signature& signature, void** arguments,
                    Launch& launch) {
  const auto lines_for = [](std::size_t bytes) {
    return (bytes + sizeof(Launch::Line) - 1) / sizeof(Launch::Line);
  };
  std::size_t lines = 0;
  for (const std::size_t size : signature.sizes) lines += lines_for(size);
  require(lines == 0 || arguments != nullptr);
  launch.storage.resize(lines);
  Launch::Line* next = launch.storage.data();
  for (const std::size_t size : signature.sizes) {
    std::memcpy(next, arguments[launch.arguments.size()], size);
    redirect_peer_pointers(runtime, caller().device, reinterpret_cast<std::byte*>(next), size);
    launch.arguments.push_back(next);
    next += lines_for(size);
  }
}

}  // namespace

void ringfold::test::sim::register_kernel(const void* kernel, KernelThunk thunk,
                                          std::initializer_list<std::size_t> argument_sizes) {
  std::size_t bytes = 0;
  for (const std::size_t size : argument_sizes) bytes += size;
  if (bytes > kMostArgumentBytes) die("a kernel takes %zu bytes of arguments", bytes);
  const Locked locked;
  signatures()[kernel] = {thunk, argument_sizes};
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    load(runtime, kernel);
    out(attributes) = {.maxThreadsPerBlock = machine().threads_per_block,
                       .numRegs = 32,
                       .ptxVersion = 90,
                       .binaryVersion = 90};
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, std::size_t) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(threads > 0);
    load(runtime, kernel);
    out(blocks) = threads <= machine().threads_per_block ? machine().blocks_per_multiprocessor : 0;
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t handle) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto stream = runtime.stream(handle);
    require(stream->device == caller().device, cudaErrorInvalidResourceHandle);
    require(grid.x > 0 && grid.x <= INT_MAX && grid.y == 1 && grid.z == 1 && block.x > 0 &&
                block.x <= static_cast<unsigned>(machine().threads_per_block) && block.y == 1 &&
                block.z == 1,
            cudaErrorInvalidConfiguration);
    if (shared_bytes != 0) die("dynamic shared memory is not simulated");
    const Signature signature = load(runtime, kernel);
    auto launch = std::make_shared<Launch>(Launch{kernel, signature.thunk, grid.x, block.x});
    copy_arguments(runtime, signature, arguments, *launch);
    const OperationPtr operation =
        runtime.enqueue(*stream, {.type = cudaGraphNodeTypeKernel, .launch = std::move(launch)});
    count(&Counters::launches);
    if (operation && runtime.launches_block()) runtime.scheduler().finish({operation});
  });
}
