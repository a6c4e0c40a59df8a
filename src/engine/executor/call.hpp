#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "engine/executor/signature.hpp"

namespace ringfold::detail {

// A collective call whose arguments have been checked.
struct Call {
  // Never null.
  const std::byte* input;
  std::byte* output;
  // With no number yet, and with the algorithm that is forced, if any: see Selector.
  Signature wanted;
  // Of the buffer, or of this rank's share.
  std::size_t count;
  // By rank, for a side that is cut unevenly; otherwise null.
  const std::size_t* input_counts;
  const std::size_t* output_counts;
  std::uint32_t element_bytes;
  bool in_place;
  double factor;
  std::chrono::milliseconds timeout;
  // The group's count of refused calls when this one was made.
  std::uint64_t refusals;
};

}  // namespace ringfold::detail
