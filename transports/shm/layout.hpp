// What lies in shared memory. Each rank makes one segment, which all ranks of its host map: a
// header, then rings and slots, carved out as they are needed. Fresh memory is all zero.
// In the same file, beyond the segment, lie the regions that the rank allocates.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "ringfold/transport.hpp"

namespace ringfold::detail::shm {

// Two cache lines, because processors fetch lines in pairs.
inline constexpr std::size_t kApart = 128;

// Address space only: a page costs memory once it is used.
inline constexpr std::size_t kSegmentBytes = std::size_t{512} << 20;
inline constexpr int kMaxRanks = 1 << 16;

// A position in a segment. Zero means none.
using Offset = std::uint32_t;

// Slots come in powers of two.
inline constexpr int kSmallestSlotLog = 7;
constexpr int size_class(std::size_t bytes) {
  return static_cast<int>(std::bit_width((bytes - 1) >> kSmallestSlotLog));
}
constexpr std::size_t class_bytes(int size_class) {
  return std::size_t{1} << (kSmallestSlotLog + size_class);
}
inline constexpr int kSizeClasses = size_class(transport::kMaxMessageBytes) + 1;

// Precedes a slot's payload.
struct alignas(kApart) SlotHeader {
  // Kept only while a slot is sent to several peers.
  std::atomic<std::uint32_t> readers;
  Offset next_returned;
};

struct SlotName {
  std::int32_t owner;
  Offset offset;
};

inline constexpr std::size_t kRegionUnit = 4096;

// Where a payload lies among its sender's regions.
struct RegionPlace {
  // The region's position in the file, and its length.
  std::uint64_t start;
  std::uint32_t units;
  // The lowest that no other live region had when this one was made.
  std::uint32_t number;
  std::uint64_t offset;
};

struct Loan {
  // In the sender's process.
  std::uint64_t address;
  // Only for a region_loan, which a receiver that cannot map the region treats as a plain one.
  RegionPlace place;
};

enum class Carriage : std::uint8_t { in_cell, slot, shared_slot, loan, region_loan };

// One message. A small one crosses between cores as a single cache line.
struct alignas(64) Cell {
  // The low half of the count of messages sent, this one included. Written last.
  std::atomic<std::uint32_t> sequence;
  // One word rather than bit-fields, whose stores would first load the line from the other core.
  std::uint32_t shape;
  transport::Envelope envelope;
  union {
    std::array<std::byte, 32> payload;
    SlotName slot;
    Loan loan;
  };

  void set_shape(std::size_t bytes, Carriage carriage) {
    shape = static_cast<std::uint32_t>(carriage) << 24 | static_cast<std::uint32_t>(bytes);
  }
  std::size_t bytes() const { return shape & 0xffffff; }
  Carriage carriage() const { return static_cast<Carriage>(shape >> 24); }
  bool is_loan() const {
    return carriage() == Carriage::loan || carriage() == Carriage::region_loan;
  }
};
static_assert(sizeof(Cell) == 64);

inline constexpr std::uint32_t kRingCells = 16;

// Counts of messages start here, so that every channel soon crosses the wrap of a cell's sequence.
// Each cell is written before then, so a zeroed one is never taken for message 0.
inline constexpr std::uint64_t kFirstCount = (std::uint64_t{1} << 32) - 2 * kRingCells;

// One direction of one channel, in the sender's segment.
struct Ring {
  // Written by the sender, rarely.
  alignas(kApart) std::atomic<transport::ChannelId> id;
  Offset next;
  std::atomic<std::uint32_t> sender_closed;
  // Answers `refused`: the message with this count is now in `restaged_slot`.
  std::atomic<std::uint64_t> restaged;
  SlotName restaged_slot;

  // Written by the receiver.
  alignas(kApart) std::atomic<std::uint64_t> released;
  // Equals the id until the receiver has closed.
  std::atomic<transport::ChannelId> read_as;
  // The kernel would not let it read the loan with this count.
  std::atomic<std::uint64_t> refused;

  // Set by the sender. Apart, because the receiver takes the line each time that it checks.
  alignas(kApart) std::atomic<std::uint32_t> loans_revoked;

  alignas(kApart) std::array<Cell, kRingCells> cells;

  // Does nothing if the sender has already given the ring to another channel.
  void close_receiver(transport::ChannelId channel) {
    read_as.compare_exchange_strong(channel, ~channel);
  }
};

// The rings from a segment's owner to one peer.
struct RingList {
  std::atomic<Offset> first;
  // Spares the receiver a search that would find nothing new.
  std::atomic<std::uint64_t> version;
};

struct SegmentHeader {
  // Set by the owner before it sleeps; cleared by whoever wakes it.
  alignas(kApart) std::atomic<std::uint32_t> asleep;
  // The owner failed to map some segment of this host, so it must be sent no third rank's slot.
  std::atomic<std::uint32_t> lacks_segments;
  // A random value, and where it lies in the owner's process. Reading it along with a loan proves
  // that the process id has not passed to another process.
  std::uint64_t proof;
  std::uint64_t proof_address;

  // For each size class, a stack of the owner's slots that other ranks have no use for.
  alignas(kApart) std::array<std::atomic<Offset>, kSizeClasses> returned;

  alignas(kApart) std::array<RingList, kMaxRanks> rings;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace ringfold::detail::shm
