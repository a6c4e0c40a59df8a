#include "transports/shm/slot_pool.hpp"

#include "base/cache.hpp"
#include "base/errors.hpp"

namespace ringfold::detail::shm {
namespace {

// Where small messages go one way, returning their slots would cost more than reading them. So
// several go back at once, and their owner fetches each ahead of its use.
constexpr std::size_t kLargestSmallSlot = 2048;
constexpr std::size_t kSmallSlotsAtOnce = 8;

}  // namespace

SlotPool::SlotPool(int rank, int size) : rank_(rank), segments_(size) {
  attach(rank, Segment::create());
  for (int size_class = 0; size_class < kSizeClasses; ++size_class) {
    spare_[size_class].reserve(kept(size_class));
  }
}

Segment& SlotPool::attach(int owner, Descriptor memory) {
  segments_[owner] = Segment::map(std::move(memory));
  return *segments_[owner];
}

Offset SlotPool::carve(std::size_t bytes) {
  if (carved_ + bytes > kSegmentBytes) {
    fail(ErrorCode::out_of_memory, "messages that no rank has read fill {} MiB of shared memory",
         kSegmentBytes >> 20);
  }
  own_segment().commit(carved_, bytes);
  return static_cast<Offset>(std::exchange(carved_, carved_ + bytes));
}

Slot SlotPool::take_own(std::size_t bytes) {
  const int wanted = size_class(bytes);
  Segment& segment = own_segment();
  Offset& chain = reclaimed_[wanted];
  if (chain == 0) chain = segment.header().returned[wanted].exchange(0, std::memory_order_acquire);
  const Offset offset =
      chain != 0 ? chain : carve(sizeof(SlotHeader) + class_bytes(wanted)) + sizeof(SlotHeader);
  const Slot slot{segment.at<std::byte>(offset), {rank_, offset}};
  chain = slot.header().next_returned;
  if (chain != 0 && bytes <= kLargestSmallSlot) {
    const Slot next{segment.at<std::byte>(chain)};
    claim_line(&next.header());
    for (std::size_t line = 0; line < bytes; line += 64) claim_line(next.data + line);
  }
  return slot;
}

void SlotPool::hand_back(const Slot& slot, int size_class) noexcept {
  std::vector<Slot>& spare = spare_[size_class];
  Slot bottom = slot;
  for (std::size_t count = class_bytes(size_class) <= kLargestSmallSlot ? kSmallSlotsAtOnce : 1;
       --count != 0 && spare.back().name.owner == slot.name.owner; spare.pop_back()) {
    bottom.header().next_returned = spare.back().name.offset;
    bottom = spare.back();
  }
  // The owner only ever takes the whole stack, so there is no ABA problem.
  std::atomic<Offset>& top = segments_[slot.name.owner]->header().returned[size_class];
  Offset below = top.load(std::memory_order_relaxed);
  do {
    bottom.header().next_returned = below;
  } while (!top.compare_exchange_weak(below, slot.name.offset, std::memory_order_release,
                                      std::memory_order_relaxed));
}

}  // namespace ringfold::detail::shm
