// What the kernels interpret, and what they keep in device memory between launches.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/mailbox.hpp"
#include "device/status.hpp"
#include "plan/plan.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail::device {

inline constexpr std::uint32_t kMaxThreads = 512;

// A step handles this many of a block's slices before the next step does, as on the CPU.
inline constexpr std::uint32_t kBurst = kSlots / kPlanDepth;

// The pieces of a message start at multiples of this, so that they move in whole vectors.
inline constexpr std::uint32_t kPieceAlignment = 16;

// One block's end of one wire. Counts start from kFirstCount, and wrap.
struct alignas(16) Port {
  std::byte* inbox;
  std::byte* outbox;
  std::uint32_t sent;
  // As last read from the inbox.
  std::uint32_t released;
  std::uint32_t received;
  std::uint16_t peer;
  // How many of the coming credits must be release stores.
  std::uint8_t fenced_credits;
  bool proxied;
};

// Shared by a group's launches on one device. It starts zeroed, but for `waits`.
struct Ledger {
  // 0 between launches. Otherwise the running launch's serial number, above a bit for each of its
  // blocks that has begun.
  std::uint64_t gate;
  // Bit b once block b has reported a fault, and kAborted.
  std::uint64_t stopped;
  // Every launch adds kMaxBlocks in all, as its blocks end.
  std::uint64_t departures;

  std::uint64_t collectives;
  std::uint64_t calls;
  std::uint64_t sent_bytes;
  std::uint64_t bound_bytes;
  // By block, the number of its last long wait. It wraps, but is never 0.
  std::uint32_t waits[kMaxBlocks];

  static constexpr std::uint64_t kAborted = std::uint64_t{1} << kMaxBlocks;
};

// A lane's present step.
struct Hop {
  // Indices of ports: those to receive from, in the order of the sources, then those to send to.
  const std::uint16_t* ports;
  std::uint16_t receives;
  std::uint16_t sends;
  // The local source's place among the sources, or else the place after the last.
  std::uint16_t local_operand;
  std::uint16_t pieces;
  // Of each message, with its padding and without.
  std::uint32_t bytes;
  std::uint32_t payload_bytes;
  std::uint64_t envelope[3];
};

// The local side of a part of a message. Either pointer is null where there is no such operand.
struct Piece {
  const std::byte* source;
  std::byte* destination;
  std::uint32_t bytes;
};

// Where a block stands in one lane. The lane is through once `step` is `end`.
struct Cursor {
  Hop hop;
  Piece first_piece;
  // Counts the slices that are this block's.
  std::uint64_t turn;
  std::uint32_t first;
  std::uint32_t step;
  std::uint32_t end;
};

// What every launch is told.
struct Setting {
  Ledger* ledger;
  Status* status;
  // For each block in turn, its ports.
  Port* ports;
  // For each block in turn, room for what does not fit in its shared memory.
  std::byte* overflow;
  std::uint32_t port_count;
  std::uint32_t overflow_bytes;
  Geometry geometry;
  // It wraps, but is never 0. Launches that might overlap have different ones.
  std::uint32_t serial;
  bool proxied;
  std::uint64_t timeout_ms;
  // What the launch adds to the totals.
  std::uint32_t collectives;
  std::uint32_t calls;
  std::uint64_t bound_bytes;
};

// The steps, or the moves, from `first` to before `end`.
struct LaneCode {
  std::uint32_t first;
  std::uint32_t end;
};

struct StepCode {
  std::uint32_t first_port;
  std::uint32_t first_piece;
  // As in Hop.
  std::uint16_t receives;
  std::uint16_t sends;
  std::uint16_t local_operand;
  std::uint16_t pieces;
  // Place::peer where there is no local one.
  Place source;
  Place destination;
  bool completes;
};

struct PieceCode {
  std::uint32_t block;
  std::uint32_t scratch_slot;
};

// A plan, flattened into one stretch of memory. Its lanes come first.
struct RoutineCode {
  const std::byte* start;
  std::uint32_t bytes;
  std::uint32_t lanes;
  std::uint32_t blocks;
  // The offsets of its arrays of StepCode, PieceCode and port indices, and of the Fraction at which
  // each block starts, and the last one ends.
  std::uint32_t steps;
  std::uint32_t pieces;
  std::uint32_t ports;
  std::uint32_t starts;
};

inline constexpr std::uint32_t kInlineBounds = 2 * (8 + 1);

struct CollectiveArguments {
  Setting setting;
  RoutineCode code;
  std::uint64_t envelope[3];
  const std::byte* input;
  std::byte* output;
  // For each block in turn, `scratch_bytes`.
  std::byte* scratch;
  std::uint64_t scratch_bytes;
  // The elements in all blocks together, which the routine's fractions cut if `bound_count` is 0.
  std::uint64_t count;
  // In the longest block; at least 1.
  std::uint64_t slices;
  double factor;
  std::uint32_t element_bytes;
  std::uint32_t slice_shift;
  std::uint32_t ranks;
  DataType type;
  Op op;
  bool input_is_share;
  bool output_is_share;
  bool counts_by_pair;
  // Even a single source is reduced, not copied: a true bool becomes 1.
  bool reduces_one;

  // For an uneven call: the element at which each block starts and the last one ends, and then, for
  // an all-to-all, the same for the output. They are in `table` if there are too many.
  std::uint32_t bound_count;
  const std::uint64_t* table;
  std::uint64_t bounds[kInlineBounds];
};

struct MoveCode {
  const std::byte* from;
  std::byte* to;
  std::uint64_t bytes;
  std::uint64_t envelope[3];
  std::uint16_t port;
  std::uint8_t slice_shift;
  bool sends;
  bool receives;
};

inline constexpr std::uint32_t kInlineBatchWords = 16 * (sizeof(LaneCode) + sizeof(MoveCode)) / 8;

struct BatchArguments {
  Setting setting;
  // An array of LaneCode and then one of MoveCode. They are in `table` if there are too many words.
  std::uint32_t lanes;
  std::uint32_t word_count;
  const std::uint64_t* table;
  std::uint64_t words[kInlineBatchWords];
};

inline constexpr std::uint32_t kFillWords = 496;

// Writes a part of the table for the launch with the same serial number, which follows.
struct FillArguments {
  Ledger* ledger;
  Status* status;
  std::uint32_t serial;
  std::uint32_t word_count;
  std::uint64_t* to;
  std::uint64_t words[kFillWords];
};
static_assert(sizeof(FillArguments) <= 4096);

}  // namespace ringfold::detail::device
