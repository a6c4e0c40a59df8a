// Payload buffers, shared by all links of a transport so that idle channels hold none.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>

#include "ringfold/transport.hpp"

namespace ringfold::detail::tcp {

class BufferPool {
 public:
  struct GiveBack {
    BufferPool* pool;
    unsigned order;
    void operator()(std::byte* memory) const noexcept { pool->give_back(memory, order); }
  };
  // Must not outlive its pool.
  using Buffer = std::unique_ptr<std::byte, GiveBack>;

  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  // Never null, and aligned to a cache line. `bytes` is at most kMaxMessageBytes.
  Buffer take(std::size_t bytes);

 private:
  struct Spare {
    Spare* next;
  };

  void give_back(std::byte* memory, unsigned order) noexcept;

  // Stacks, so that the buffer most likely to be in the cache goes out first. Entry i holds buffers
  // of 2^i bytes.
  std::array<Spare*, std::bit_width(transport::kMaxMessageBytes)> spares_{};
  std::size_t spare_bytes_ = 0;
};

using Buffer = BufferPool::Buffer;

}  // namespace ringfold::detail::tcp
