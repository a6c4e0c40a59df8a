#include "transports/cuda_ipc/host_memory.hpp"

#include <sys/mman.h>

#include "base/errors.hpp"
#include "cuda/runtime/runtime.hpp"

namespace ringfold::detail::device {
namespace {

std::shared_ptr<std::byte> pin(std::byte* start, std::size_t bytes,
                               std::shared_ptr<const void> mapping, std::string_view purpose) {
  check(cudaHostRegister(start, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable),
        fmt::format("pinning {} bytes of host memory for {}", bytes, purpose));
  return {start, [kept = std::move(mapping)](std::byte* pinned) {
            Releaser<cudaHostUnregister>()(pinned);
          }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_host(std::size_t bytes, std::string_view purpose) {
  // Private pages would be copied after a fork, and the device would keep the old ones.
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_system(fmt::format("mapping {} bytes for {}", bytes, purpose));
  std::shared_ptr<void> mapping(start, [bytes](void* mapped) { munmap(mapped, bytes); });
  try {
    auto memory = pin(static_cast<std::byte*>(start), bytes, std::move(mapping), purpose);
    if (device_address(memory.get()) == memory.get()) return memory;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
  }
  return allocate_pinned(bytes, purpose);
}

std::shared_ptr<std::byte> pin_region(std::shared_ptr<const shm::Region> region) {
  const shm::Region& mapped = *region;
  return pin(mapped.data(), mapped.bytes(), std::move(region), "staging");
}

std::byte* device_address(std::byte* pinned) {
  void* address = nullptr;
  check(cudaHostGetDevicePointer(&address, pinned, 0), "mapping pinned memory for a CUDA device");
  return static_cast<std::byte*>(address);
}

}  // namespace ringfold::detail::device
