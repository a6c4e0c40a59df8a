// Buffers that are registered once and used again. The pool grows to the most that was ever in
// flight, which credit bounds, and keeps that: registering costs far more than a transfer.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "transports/ucx/protocol.hpp"
#include "transports/ucx/worker.hpp"

namespace ringfold::detail::ucx {

class Staging {
 public:
  // Room for a frame, and right behind it for a payload, which starts on a cache line.
  class Slot {
   public:
    Memory payload(std::size_t bytes) const { return {payload_, bytes, registration_}; }
    Memory frame_with(std::size_t bytes) const {
      return {payload_ - sizeof(Frame), sizeof(Frame) + bytes, registration_};
    }

   private:
    friend class Staging;

    std::byte* payload_ = nullptr;
    ucp_mem_h registration_ = nullptr;
    Slot** spares_ = nullptr;
    Slot* next_ = nullptr;
  };

  struct Return {
    void operator()(Slot* slot) const { slot->next_ = std::exchange(*slot->spares_, slot); }
  };
  using Buffer = std::unique_ptr<Slot, Return>;

  explicit Staging(const Context& context) : context_(context) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // For a payload of up to kMaxMessageBytes.
  Buffer take(std::size_t bytes);

 private:
  static constexpr std::size_t kSmallest = 256;
  static constexpr std::size_t kSizes = 11;
  static_assert(kSmallest << (kSizes - 1) == transport::kMaxMessageBytes);

  void grow(std::size_t size);

  const Context& context_;
  std::vector<Memory> slabs_;
  std::deque<Slot> slots_;
  // A list for each power of two.
  std::array<Slot*, kSizes> spares_{};
};

using Buffer = Staging::Buffer;

}  // namespace ringfold::detail::ucx
