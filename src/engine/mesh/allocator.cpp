#include "engine/mesh/allocator.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>

#include "base/errors.hpp"
#include "engine/mesh/mesh.hpp"

namespace ringfold::detail {

std::byte* Allocator::allocate(std::size_t bytes) {
  for (const auto& transport : mesh_.transports) {
    std::byte* memory = shares_ ? transport->allocate(bytes) : nullptr;
    if (memory == nullptr) continue;
    try {
      regions_.emplace(memory, Region{bytes, transport.get()});
    } catch (...) {
      transport->deallocate(memory, bytes);
      throw;
    }
    return memory;
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    fail(ErrorCode::out_of_memory, "allocating {} bytes failed: {}", bytes, describe_errno(errno));
  }
  return static_cast<std::byte*>(memory);
}

void Allocator::deallocate(std::byte* memory, std::size_t bytes) noexcept {
  if (const auto region = regions_.extract(memory)) {
    region.mapped().owner->deallocate(memory, bytes);
  } else {
    munmap(memory, bytes);
  }
}

bool Allocator::peers_address(const std::byte* pointer) const {
  const auto below = regions_.lower_bound(pointer);
  if (below == regions_.end()) return false;
  return reinterpret_cast<std::uintptr_t>(pointer) -
             reinterpret_cast<std::uintptr_t>(below->first) <
         below->second.bytes;
}

}  // namespace ringfold::detail
