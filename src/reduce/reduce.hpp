// CPU reduction kernels. docs/numerics.md states what they compute.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::detail {

// Combines `count` elements of each source in one pass, in the order
//   S(lo, hi) = S(lo, mid) op S(mid, hi), with mid - lo the largest power of two below hi - lo.
// 16-bit floats are combined in float32 and rounded once. Pointers may have any alignment. A
// destination is either exactly one of the sources or overlaps none of them.
struct ReduceJob {
  const std::byte* const* sources = nullptr;
  // At least 1.
  std::size_t source_count = 0;
  std::byte* destination = nullptr;
  // Receives the same result, unless it is null.
  std::byte* second_destination = nullptr;
  std::size_t count = 0;
  // The two averages divide by it before rounding; other operations ignore it. At least 1.
  std::size_t divisor = 1;
};

// Expects the default floating-point mode: see DefaultFloatMode.
using ReduceKernel = void (*)(const ReduceJob& job);

// The kernels of one instruction set.
struct KernelSet {
  // In lower case, such as "avx2".
  std::string_view name;
  // Null unless supports(type, op).
  ReduceKernel (*find)(DataType type, Op op);
};

// The sets that this processor can run, best first. Never empty. All give the same bits.
const std::vector<KernelSet>& kernel_sets();

}  // namespace ringfold::detail
