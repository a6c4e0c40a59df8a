// Messages through the mailboxes of one port, each function for one thread.
//
// A plain payload is ordered by its header: the sender's block writes it, passes a barrier, and one
// thread releases the header's last word; one thread of the receiver acquires that word, and its
// block passes a barrier. The credit travels back in the same way.
//
// A flagged payload needs neither fence, since each word says which message it belongs to. That
// would go wrong when numbers come round again, and for number 0 in zeroed memory. So the messages
// numbered 0 to kSlots - 1 are always ordered by their header, and wipe the rest of their slot.
#pragma once

#include "cuda/kernels/block.cuh"

namespace ringfold::detail::device {

__device__ __forceinline__ MailboxHead& head_of(std::byte* mailbox) {
  return *reinterpret_cast<MailboxHead*>(mailbox);
}

__device__ __forceinline__ bool is_small(const Geometry& geometry, std::uint32_t bytes) {
  return geometry.small_bytes != 0 && bytes <= geometry.small_bytes;
}

__device__ __forceinline__ std::uint32_t words_in(std::uint32_t bytes) { return (bytes + 3) / 4; }

__device__ __forceinline__ std::byte* plain_area(const Geometry& geometry, std::byte* mailbox,
                                                 std::uint32_t number) {
  return mailbox + geometry.plain_offset(number % kSlots);
}

__device__ __forceinline__ std::uint64_t* flagged_area(const Geometry& geometry, std::byte* mailbox,
                                                       std::uint32_t number) {
  return reinterpret_cast<std::uint64_t*>(mailbox + geometry.flagged_offset(number % kSlots));
}

// Whether at most `most` of the port's messages are unreleased.
__device__ __forceinline__ bool outstanding_at_most(Port& port, std::uint32_t most) {
  if (port.sent - port.released <= most) return true;
  port.released = released_by(flag(head_of(port.inbox).released).load(kAcquire), port.sent);
  return port.sent - port.released <= most;
}

// Whether the next message's header has come and is the expected one. Another one is a fault.
__device__ __forceinline__ bool has_arrived(const Setting& setting, const Port& port,
                                            const Hop& hop) {
  const std::uint32_t number = number_after(port.received);
  Header& header = head_of(port.inbox).headers[number % kSlots];
  std::uint64_t words[kHeaderWords];
#pragma unroll
  for (int i = 0; i < kHeaderWords - 1; ++i) words[i] = flag(header.words[i]).load(kRelaxed);
  words[kHeaderWords - 1] = flag(header.words[kHeaderWords - 1]).load(kAcquire);
  bool whole = true;
#pragma unroll
  for (const std::uint64_t word : words) whole &= flag_of(word) == number;
  if (!whole) return false;

  std::uint64_t envelope[3];
  bool matches = static_cast<std::uint32_t>(words[kHeaderWords - 1]) == hop.bytes;
#pragma unroll
  for (std::size_t i = 0; i < 3; ++i) {
    envelope[i] = words[2 * i + 1] << 32 | static_cast<std::uint32_t>(words[2 * i]);
    matches &= envelope[i] == hop.envelope[i];
  }
  if (matches) return true;

  if (claim_fault(*setting.ledger)) {
    BlockStatus& status = setting.status->blocks[blockIdx.x];
    flag(status.peer).store(port.peer, kRelaxed);
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      flag(status.expected[i]).store(hop.envelope[i], kRelaxed);
      flag(status.received[i]).store(envelope[i], kRelaxed);
    }
    flag(status.fault).store(static_cast<std::uint64_t>(Fault::mismatch), kRelease);
  }
  return false;
}

// Sends the header, after the barrier that follows the payload.
__device__ __forceinline__ void publish(const Geometry& geometry, Port& port, const Hop& hop) {
  const std::uint32_t number = number_after(port.sent++);
  const bool small = is_small(geometry, hop.bytes);
  const bool wipes = number < kSlots;
  if (wipes) {
    std::uint64_t* const area = flagged_area(geometry, port.outbox, number);
#pragma unroll 1
    for (std::uint32_t i = small ? words_in(hop.bytes) : 0; i < geometry.small_bytes / 4; ++i) {
      flag(area[i]).store(0, kRelaxed);
    }
  }
  Header& header = head_of(port.outbox).headers[number % kSlots];
#pragma unroll
  for (int i = 0; i < kHeaderWords - 1; ++i) {
    const auto half = static_cast<std::uint32_t>(hop.envelope[i / 2] >> i % 2 * 32);
    flag(header.words[i]).store(flagged(half, number), kRelaxed);
  }
  const auto last = flag(header.words[kHeaderWords - 1]);
  if (small && !wipes) {
    last.store(flagged(hop.bytes, number), kRelaxed);
  } else {
    last.store(flagged(hop.bytes, number), kRelease);
  }
}

// Returns the credit, after the barrier that follows the last read of the message. Flagged words
// were loaded atomically and tested, so need no fence. But before it reuses a plain payload's slot,
// the sender may see only one of that message's credit and the kSlots - 1 after it.
__device__ __forceinline__ void release(const Geometry& geometry, Port& port, const Hop& hop) {
  if (!is_small(geometry, hop.bytes)) port.fenced_credits = kSlots;
  const auto credit = flag(head_of(port.outbox).released);
  ++port.received;
  if (port.fenced_credits == 0) {
    credit.store(port.received, kRelaxed);
  } else {
    --port.fenced_credits;
    credit.store(port.received, kRelease);
  }
}

}  // namespace ringfold::detail::device
