// Inputs for every rank, and the exact result, at any length for the cost of a copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::test {

enum class Order {
  // Any values. The result holds for the order of reference_reduce() only.
  fixed,
  // Values for which no partial result rounds, so the result holds for every order.
  any,
};

// It repeats with a prime period, which a block or slice that is out of place does not fit.
class Pattern {
 public:
  static constexpr std::size_t kPeriod = 509;

  Pattern(DataType type, Op op, int ranks, Order order, std::uint64_t seed);

  DataType type() const { return type_; }
  Op op() const { return op_; }

  // `phase` is the element of the period to start at.
  void write_input(int rank, std::byte* data, std::size_t count, std::size_t phase) const;
  bool is_input(int rank, const std::byte* data, std::size_t count, std::size_t phase) const;
  // Compares every bit, of NaNs too, so ranks that pass agree with each other.
  bool is_result(const std::byte* data, std::size_t count, std::size_t phase) const;

 private:
  using Period = std::vector<std::byte>;

  bool repeats(const Period& period, const std::byte* data, std::size_t count,
               std::size_t phase) const;

  DataType type_;
  Op op_;
  std::vector<Period> inputs_;
  Period result_;
};

// One for each operation on each type that it is defined on.
std::vector<Pattern> all_patterns(int ranks, Order order, std::uint64_t seed);

}  // namespace ringfold::test
