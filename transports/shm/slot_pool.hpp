#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/descriptor.hpp"
#include "transports/shm/segment.hpp"

namespace ringfold::detail::shm {

struct Slot {
  std::byte* data = nullptr;
  SlotName name{};

  explicit operator bool() const { return data != nullptr; }
  SlotHeader& header() const { return *(reinterpret_cast<SlotHeader*>(data) - 1); }
};

// One rank's view of the staging memory of its host.
//
// A slot travels with its message: the last rank to read it keeps it for a message of its own.
// Its lines are in that rank's cache by then, so each payload crosses between cores once, not once
// to be read and once more to be taken back for writing. A rank that receives more than it sends
// hands the surplus back to the rank whose segment holds it.
class SlotPool {
 public:
  SlotPool(int rank, int size);

  int rank() const { return rank_; }
  Segment& own_segment() const { return *segments_[rank_]; }

  Segment& attach(int owner, Descriptor memory);

  // Zeroed memory from this rank's segment, never given back.
  Offset carve(std::size_t bytes);

  Slot take(std::size_t bytes) {
    std::vector<Slot>& spare = spare_[size_class(bytes)];
    if (spare.empty()) [[unlikely]] {
      return take_own(bytes);
    }
    const Slot slot = spare.back();
    spare.pop_back();
    return slot;
  }

  // A slot in this rank's segment.
  Slot take_own(std::size_t bytes);

  void recycle(const Slot& slot, std::size_t bytes) noexcept {
    std::vector<Slot>& spare = spare_[size_class(bytes)];
    if (spare.size() < kept(size_class(bytes))) [[likely]] {
      spare.push_back(slot);
    } else {
      hand_back(slot, size_class(bytes));
    }
  }

  // As recycle(), but it is sure to be kept, and to be taken next.
  void put_on_top(const Slot& slot, std::size_t bytes) noexcept {
    std::vector<Slot>& spare = spare_[size_class(bytes)];
    if (spare.size() == kept(size_class(bytes))) [[unlikely]] {
      const Slot surplus = spare.back();
      spare.pop_back();
      hand_back(surplus, size_class(bytes));
    }
    spare.push_back(slot);
  }

  // A slot that several ranks read goes to the last of them.
  void let_go(const Slot& slot, std::size_t bytes, bool shared) noexcept {
    if (!shared || slot.header().readers.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      recycle(slot, bytes);
    }
  }

  // The slot that a peer named; empty if there is no such slot.
  Slot find(SlotName name, std::size_t bytes) const {
    const auto owner = static_cast<std::size_t>(name.owner);
    if (owner >= segments_.size() || !segments_[owner] || bytes == 0 ||
        bytes > transport::kMaxMessageBytes ||
        !Segment::holds(name.offset, class_bytes(size_class(bytes)))) {
      return {};
    }
    return {segments_[owner]->at<std::byte>(name.offset), name};
  }

 private:
  // About 1 MiB of each size, which bounds what a rank can hoard.
  static constexpr std::size_t kept(int size_class) {
    return std::min<std::size_t>((std::size_t{1} << 20) / class_bytes(size_class), 16);
  }

  // Only when that size has about as many spares as are kept. Some of those may go too.
  void hand_back(const Slot& slot, int size_class) noexcept;

  int rank_;
  // By rank; null for those on other hosts.
  std::vector<std::shared_ptr<Segment>> segments_;
  std::size_t carved_ = sizeof(SegmentHeader);
  std::array<std::vector<Slot>, kSizeClasses> spare_;
  // Chains of own slots taken off the segment's `returned` stacks.
  std::array<Offset, kSizeClasses> reclaimed_{};
};

}  // namespace ringfold::detail::shm
