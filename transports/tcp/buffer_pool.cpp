#include "transports/tcp/buffer_pool.hpp"

#include <algorithm>
#include <new>
#include <utility>

namespace ringfold::detail::tcp {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::align_val_t kAlignment{kCacheLine};

// What a burst needed beyond this goes back to the allocator.
constexpr std::size_t kMaxSpareBytes = std::size_t{8} << 20;

}  // namespace

BufferPool::~BufferPool() {
  for (Spare* spare : spares_) {
    while (spare != nullptr) ::operator delete(std::exchange(spare, spare->next), kAlignment);
  }
}

Buffer BufferPool::take(std::size_t bytes) {
  const auto order = static_cast<unsigned>(std::bit_width(std::max(bytes, kCacheLine) - 1));
  const std::size_t capacity = std::size_t{1} << order;
  void* memory = spares_[order];
  if (memory != nullptr) {
    spares_[order] = spares_[order]->next;
    spare_bytes_ -= capacity;
  } else {
    memory = ::operator new(capacity, kAlignment);
  }
  return {static_cast<std::byte*>(memory), GiveBack{this, order}};
}

void BufferPool::give_back(std::byte* memory, unsigned order) noexcept {
  const std::size_t capacity = std::size_t{1} << order;
  if (spare_bytes_ + capacity > kMaxSpareBytes) {
    ::operator delete(memory, kAlignment);
    return;
  }
  spares_[order] = new (memory) Spare{spares_[order]};
  spare_bytes_ += capacity;
}

}  // namespace ringfold::detail::tcp
