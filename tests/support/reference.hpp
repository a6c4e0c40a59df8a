// What a reduction must give, written to be plainly right. It shares no code with src/reduce.
// Every pointer may have any alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ringfold/types.hpp"

namespace ringfold::test {

// The same contract as ReduceJob. The operation must be defined on the type. A pre-multiplied sum
// is a plain one: scale its sources first.
std::vector<std::byte> reference_reduce(DataType type, Op op,
                                        const std::vector<const std::byte*>& sources,
                                        std::size_t count, std::size_t divisor);

// The same contract as ScaleKernel.
std::vector<std::byte> reference_scale(DataType type, const std::byte* source, std::size_t count,
                                       double factor);

// A seeded mix of ordinary values, random bits and extremes: the largest and smallest values, both
// zeros, denormals, infinities and NaNs. For bool, only 0 and 1.
void fill_extreme(DataType type, std::byte* data, std::size_t count, std::uint64_t seed);

// The first element whose bits differ, except that all NaNs are equal.
std::optional<std::size_t> first_difference(DataType type, const std::byte* a, const std::byte* b,
                                            std::size_t count);

// Exact, except for integers beyond 2^53.
double value_at(DataType type, const std::byte* data, std::size_t index);

// Floating-point types round to nearest even. Integer types truncate, then wrap; for them `value`
// must lie in [-2^63, 2^64). A bool becomes 0 or 1.
void set_value(DataType type, std::byte* data, std::size_t index, double value);

}  // namespace ringfold::test
