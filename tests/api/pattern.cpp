#include "tests/api/pattern.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double smallest_denormal(DataType type) {
  const std::uint64_t bits = 1;
  return value_at(type, reinterpret_cast<const std::byte*>(&bits), 0);
}

// For up to 16 ranks. All ranks draw one element's values from the same `family`.
double exact_operand(DataType type, Op op, int rank, std::size_t family, std::mt19937_64& random) {
  const double sign = random() % 2 == 0 ? 1 : -1;
  if (family == 0) return random() % 16 == 0 ? 0.0 : -0.0;
  if (family == 1 && random() % 4 == 0) {
    const double specials[] = {0, kInfinity, kInfinity, std::nan("")};
    return sign * specials[random() % std::size(specials)];
  }
  const auto small = static_cast<double>(random() % 8);
  const double unit = family == 2 ? smallest_denormal(type) : 1;
  if (op != Op::product) return sign * small * unit;
  if (rank == 0) return sign * (small + 1) * unit;
  const bool scales = family != 2 && rank < 10;
  return std::ldexp(sign, scales ? static_cast<int>(random() % 3) - 1 : 0);
}

template <typename Visit>
void in_pieces(const std::vector<std::byte>& period, std::size_t from, std::size_t bytes,
               Visit visit) {
  for (std::size_t done = 0; done < bytes; from = 0) {
    const std::size_t piece = std::min(period.size() - from, bytes - done);
    visit(done, period.data() + from, piece);
    done += piece;
  }
}

}  // namespace

Pattern::Pattern(DataType type, Op op, int ranks, Order order, std::uint64_t seed)
    : type_(type), op_(op), inputs_(ranks, Period(kPeriod * size_of(type))) {
  std::mt19937_64 random(seed);
  const bool rounds = is_floating(type) && op != Op::min && op != Op::max;
  std::vector<const std::byte*> sources;
  for (int rank = 0; rank < ranks; ++rank) {
    std::byte* input = inputs_[rank].data();
    sources.push_back(input);
    fill_extreme(type, input, kPeriod, random());
    if (order == Order::fixed || !rounds) continue;
    for (std::size_t i = 0; i < kPeriod; ++i) {
      set_value(type, input, i, exact_operand(type, op, rank, i % 8, random));
    }
  }
  // One rank only copies, unless it has to multiply.
  if (ranks == 1 && op != Op::premultiplied_sum) {
    result_ = inputs_[0];
    return;
  }
  result_ = reference_reduce(type, op, sources, kPeriod, ranks);
  for (std::size_t i = 0; i < kPeriod; ++i) {
    if (!std::isnan(value_at(type, result_.data(), i))) continue;
    std::memset(&result_[i * size_of(type)], 0xff, size_of(type));
  }
}

void Pattern::write_input(int rank, std::byte* data, std::size_t count, std::size_t phase) const {
  in_pieces(inputs_[rank], phase * size_of(type_), count * size_of(type_),
            [&](std::size_t at, const std::byte* piece, std::size_t bytes) {
              std::memcpy(data + at, piece, bytes);
            });
}

bool Pattern::is_input(int rank, const std::byte* data, std::size_t count,
                       std::size_t phase) const {
  return repeats(inputs_[rank], data, count, phase);
}

bool Pattern::is_result(const std::byte* data, std::size_t count, std::size_t phase) const {
  return repeats(result_, data, count, phase);
}

bool Pattern::repeats(const Period& period, const std::byte* data, std::size_t count,
                      std::size_t phase) const {
  bool same = true;
  in_pieces(period, phase * size_of(type_), count * size_of(type_),
            [&](std::size_t at, const std::byte* piece, std::size_t bytes) {
              same &= std::memcmp(data + at, piece, bytes) == 0;
            });
  return same;
}

std::vector<Pattern> all_patterns(int ranks, Order order, std::uint64_t seed) {
  std::vector<Pattern> all;
  for (const DataType type : kDataTypes) {
    for (const Op op : kOps) {
      if (supports(type, op)) all.emplace_back(type, op, ranks, order, seed + all.size());
    }
  }
  return all;
}

}  // namespace ringfold::test
