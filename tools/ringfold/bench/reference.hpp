// Inputs for a reduction and the result that they must give, worked out on each rank alone and
// with none of the library's arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::cli {

// The inputs are chosen so that no partial result is rounded: the right bits are the same in any
// order of operations. Yet every rank changes the result, so a contribution that is lost, misplaced
// or (where the operation can tell) doubled shows. `seed` varies the data from one call to the
// next, so stale data shows too, and `stream` from one share to the next. Buffers must be of the
// reference's type.
class Reference {
 public:
  Reference(DataType type, Op op, int rank, int ranks);

  // For calls that only copy: the result is the input, and is the same on all ranks.
  explicit Reference(DataType type) : Reference(type, Op::sum, 0, 1) {}

  // What a rank multiplies by in a pre-multiplied sum.
  static int factor(int rank);

  // This rank's input.
  void fill(Buffer buffer, std::uint64_t seed, std::uint64_t stream = 0) const;

  // An input that can be reduced in place for ever without overflow or underflow.
  void fill_steady(Buffer buffer) const;

  // Makes every element differ from the result.
  void poison(Buffer buffer, std::uint64_t seed, std::uint64_t stream = 0) const;

  // How many elements differ from the result, or from this rank's input.
  std::uint64_t count_wrong(ConstBuffer buffer, std::uint64_t seed, std::uint64_t stream = 0) const;
  std::uint64_t count_changed(ConstBuffer buffer, std::uint64_t seed,
                              std::uint64_t stream = 0) const;

 private:
  using Table = std::vector<std::byte>;

  Table input_;
  Table steady_;
  Table result_;
  Table poison_;
};

}  // namespace ringfold::cli
