// The work that the engine hands to a device. Its arguments have been checked.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "plan/collective.hpp"
#include "plan/plan.hpp"
#include "ringfold/request.hpp"
#include "ringfold/transport.hpp"
#include "ringfold/types.hpp"

namespace ringfold::detail::device {

// One rank's plan for one collective, algorithm and root.
struct Routine {
  Collective collective;
  Plan plan;
};

struct Launch {
  // An index into the routines.
  int routine = 0;
  // A replayed graph has frozen arguments, so the device counts the collectives, from 1, and adds
  // its count to the first word.
  transport::Envelope envelope{};
  // Only the two ends of a message know the size of its block. The envelope's second word is then
  // that block's count of elements, and is 0 in BlockStatus::call.
  bool counts_by_pair = false;

  // Never null, but not to be touched where the call has no such buffer.
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  // Of the buffer, or of this rank's share.
  std::size_t count = 0;
  // By rank, for a side that is cut unevenly; otherwise null. In host memory, valid for the call.
  const std::size_t* input_counts = nullptr;
  const std::size_t* output_counts = nullptr;
  DataType type = DataType::uint8;
  std::uint32_t element_bytes = 1;
  Reduction reduction;

  std::uint64_t bound_bytes = 0;
  std::chrono::milliseconds timeout{};
  Stream stream = nullptr;
};

// A send has no `to`, and a receive no `from`. With both it is a copy, and the peer is this rank.
struct Move {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::size_t bytes = 0;
  int peer = 0;
  // Goes as it is, even with no bytes, and must equal the other end's.
  transport::Envelope envelope{};
};

inline constexpr std::size_t kMaxMoves = 4096;

// Sends to one peer go in order, as do receives from one; all else advances together. Each send and
// receive counts as a call, a copy as two, and the bytes sent to peers are also the bound.
struct Batch {
  std::span<const Move> moves;
  std::chrono::milliseconds timeout{};
  Stream stream = nullptr;
};

}  // namespace ringfold::detail::device
