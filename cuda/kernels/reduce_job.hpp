#pragma once

#include <cstddef>
#include <cstdint>

#include "ringfold/types.hpp"

namespace ringfold::detail::device {

// One pass of reduce_copy(): what the CPU's ReduceKernel computes, to any number of destinations.
// Pointers may have any alignment, and lie in any memory that the device can address, shared memory
// included. A destination is either exactly one of the sources or overlaps none of them.
struct ReduceJob {
  const std::byte* const* sources;
  std::byte* const* destinations;
  // From 1 to kMaxRanks each.
  std::uint32_t source_count;
  std::uint32_t destination_count;
  // Whole elements, unless the job only copies.
  std::uint64_t bytes;

  // It has one source, whose bytes go on unchanged; the fields below are ignored.
  bool only_copies;
  DataType type;
  Op op;
  // The two averages divide by it before rounding. At least 1.
  std::uint32_t divisor;
  // In a pre-multiplied sum, the source that is first multiplied as by the CPU's ScaleKernel, or
  // -1.
  std::int32_t scaled_source;
  double factor;
};

}  // namespace ringfold::detail::device
