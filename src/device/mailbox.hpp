// The memory through which kernels, and the proxy, pass messages. No CUDA header is needed here.
//
// Block b of a kernel talks only to block b of its peers. Each end of a wire has a mailbox for each
// block, which only the other end writes and only its owner reads: senders push, and all polling is
// local. Every word has one writer, so a path needs no atomic read-modify-write.
#pragma once

#include <cstddef>
#include <cstdint>

#include "plan/plan.hpp"

namespace ringfold::detail::device {

inline constexpr int kMaxRanks = 256;
inline constexpr int kMaxBlocks = 32;

// Messages that a mailbox holds.
inline constexpr std::uint32_t kSlots = 4;

// After the channels of plans comes that of sends and receives.
inline constexpr int kTransferChannel = kMaxChannels;
inline constexpr int kChannels = kMaxChannels + 1;

// Where every 32-bit count of the device's starts: so near its wrap that ordinary tests cross it.
inline constexpr std::uint32_t kFirstCount = 0xffff'fff0;

// Of the message that follows when a mailbox's count is `count`. Message n uses slot n % kSlots.
constexpr std::uint32_t number_after(std::uint32_t count) { return count + 1; }

// A sender's count of released messages, once it has read `credit` from its mailbox. Until the
// first credit it reads 0, which is then no number of a message that it has sent.
constexpr std::uint32_t released_by(std::uint32_t credit, std::uint32_t sent) {
  return sent - credit <= kSlots ? credit : kFirstCount;
}
static_assert(kFirstCount > kSlots && kFirstCount + kSlots > kFirstCount);

// Flag in data: 32 bits, and above them the number of their message, stored and loaded as one word.
constexpr std::uint64_t flagged(std::uint32_t bits, std::uint32_t number) {
  return std::uint64_t{number} << 32 | bits;
}
constexpr std::uint32_t flag_of(std::uint64_t word) {
  return static_cast<std::uint32_t>(word >> 32);
}

// Flagged words: the envelope in halves, low half first, and then the payload's size in bytes. It
// lies in the same place whichever protocol the payload uses, so ranks that disagree still meet. A
// plain payload is published by the release store of the last word.
inline constexpr int kHeaderWords = 7;
struct alignas(64) Header {
  std::uint64_t words[kHeaderWords];
};

// The start of a mailbox. Zeroed memory is an empty one.
struct alignas(128) MailboxHead {
  Header headers[kSlots];
  // The number of the last of the owner's messages that the other end is done with. See
  // released_by.
  std::uint32_t released;
};

// The same on all ranks of a group.
struct Geometry {
  // The most that a launch has, at most kMaxBlocks. All of them can be resident at once.
  std::uint32_t blocks = 1;
  std::uint32_t threads = 1;
  // The largest message: a power of two from 4 KiB to transport::kMaxMessageBytes.
  std::uint32_t slot_bytes = 0;
  // A message of up to so many bytes travels as flagged words, which needs no fence. A power of two
  // from 64, at most kSmallBytesOfAllRanks over the ranks; or 0 if any rank uses the proxy.
  std::uint32_t small_bytes = 0;

  // Where a slot's two payload areas lie in a mailbox.
  constexpr std::size_t flagged_offset(std::uint32_t slot) const {
    return sizeof(MailboxHead) + std::size_t{slot} * 2 * small_bytes;
  }
  constexpr std::size_t plain_offset(std::uint32_t slot) const {
    return flagged_offset(kSlots) + std::size_t{slot} * slot_bytes;
  }
  constexpr std::size_t mailbox_bytes() const { return plain_offset(kSlots); }
  // One end of a wire: the blocks' mailboxes, side by side.
  constexpr std::size_t end_bytes() const { return blocks * mailbox_bytes(); }
};

// A block unpacks the small messages of one step into its shared memory.
inline constexpr std::uint32_t kSmallBytesOfAllRanks = 32 << 10;

// Both directions of one channel to one peer.
struct Wire {
  // In the group's numbering.
  int peer = 0;
  int channel = 0;
  // This rank's end, and the peer's or its proxy's.
  std::byte* inbox = nullptr;
  std::byte* outbox = nullptr;
  // The proxy releases a message once it will arrive with no more help from this process. A kernel
  // waits for that before it ends, so a rank may exit as soon as its stream has drained.
  bool proxied = false;
};

}  // namespace ringfold::detail::device
