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
  // Unless null, the second destination gets a copy of this instead of the result. While a source
  // comes from another core, that costs next to nothing. It overlaps no destination.
  const std::byte* second_source = nullptr;
  // A hint: this source will soon be overwritten, so it is best fetched for writing.
  std::byte* claimed = nullptr;
};

// Expects the default floating-point mode: see DefaultFloatMode.
using ReduceKernel = void (*)(const ReduceJob& job);

// Writes each element times `factor`. Integers wrap, and their factor is a whole number of at most
// 2^53 in magnitude. float64 multiplies by the factor; narrower floats multiply in float32 by the
// factor rounded to that, and round the product to their own type. The two do not overlap.
using ScaleKernel = void (*)(const std::byte* source, std::byte* destination, std::size_t count,
                             double factor);

// The kernels of one instruction set.
struct KernelSet {
  // In lower case, such as "avx2".
  std::string_view name;
  // Null unless supports(type, op).
  // A pre-multiplied sum's is that of the plain sum.
  ReduceKernel (*find)(DataType type, Op op);
  // Null unless supports(type, Op::premultiplied_sum).
  ScaleKernel (*find_scale)(DataType type);
  // For one source of bytes. Unlike memcpy, it fetches both sides ahead.
  ReduceKernel copy_ahead;
  // A memcpy that writes past the caches, where the processor can.
  void (*stream)(std::byte* to, const std::byte* from, std::size_t bytes);
};

// The sets that this processor can run, best first. Never empty. All give the same bits.
const std::vector<KernelSet>& kernel_sets();

}  // namespace ringfold::detail
