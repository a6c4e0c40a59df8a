#include "tests/support/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <span>
#include <stdexcept>

namespace ringfold::test {
namespace {

static_assert(std::endian::native == std::endian::little);

using Sources = std::span<const std::byte* const>;
// Holds every value of every integer type, and every divisor.
using Integer = __int128;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::uint64_t bits_at(DataType type, const std::byte* data, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, data + index * size_of(type), size_of(type));
  return bits;
}

void set_bits(DataType type, std::byte* data, std::size_t index, std::uint64_t bits) {
  std::memcpy(data + index * size_of(type), &bits, size_of(type));
}

std::uint64_t top_bit(DataType type) { return std::uint64_t{1} << (8 * size_of(type) - 1); }

int fraction_bits(DataType type) {
  if (type == DataType::float16) return 10;
  if (type == DataType::bfloat16) return 7;
  return type == DataType::float32 ? 23 : 52;
}

// The bits of the smallest normal number, and of infinity.
std::uint64_t first_normal(DataType type) { return std::uint64_t{1} << fraction_bits(type); }
std::uint64_t infinity(DataType type) { return top_bit(type) - first_normal(type); }

int least_exponent(DataType type) { return type == DataType::float16 ? -14 : -126; }

double decode_16(DataType type, std::uint64_t bits) {
  const std::uint64_t magnitude = bits % top_bit(type);
  if (magnitude > infinity(type)) return kNan;
  // Denormals and the first binade share one spacing, which then doubles with each binade.
  const std::uint64_t doublings = std::max<std::uint64_t>(magnitude / first_normal(type), 1) - 1;
  const auto steps = static_cast<double>(magnitude - doublings * first_normal(type));
  const int spacing = least_exponent(type) - fraction_bits(type) + static_cast<int>(doublings);
  const double value = magnitude == infinity(type) ? kInfinity : std::ldexp(steps, spacing);
  return bits == magnitude ? value : -value;
}

std::uint64_t encode_16(DataType type, double value) {
  if (std::isnan(value)) return infinity(type) + first_normal(type) / 2;
  const std::uint64_t sign = std::signbit(value) ? top_bit(type) : 0;
  if (std::isinf(value)) return sign + infinity(type);
  const int exponent = std::max(std::ilogb(value), least_exponent(type));
  const double exact_steps = std::ldexp(std::fabs(value), fraction_bits(type) - exponent);
  auto steps = static_cast<std::uint64_t>(exact_steps);
  const double rest = exact_steps - static_cast<double>(steps);
  if (rest > 0.5 || (rest == 0.5 && steps % 2 == 1)) ++steps;
  const auto doublings = static_cast<std::uint64_t>(exponent - least_exponent(type));
  return sign + std::min(doublings * first_normal(type) + steps, infinity(type));
}

// The value of the low bits of `bits`.
Integer wrap(DataType type, std::uint64_t bits) {
  const bool is_signed = type == DataType::int8 || type == DataType::int16 ||
                         type == DataType::int32 || type == DataType::int64;
  const Integer modulus = Integer{top_bit(type)} * 2;
  const Integer value = bits & (modulus - 1);
  return is_signed && value >= top_bit(type) ? value - modulus : value;
}

Integer combine_integers(DataType type, Op op, Integer left, Integer right) {
  const auto a = static_cast<std::uint64_t>(left);
  const auto b = static_cast<std::uint64_t>(right);
  switch (op) {
    case Op::product: return wrap(type, a * b);
    case Op::min: return std::min(left, right);
    case Op::max: return std::max(left, right);
    case Op::bit_and: return left & right;
    case Op::bit_or: return left | right;
    case Op::bit_xor: return left ^ right;
    default: return wrap(type, a + b);
  }
}

// The order does not matter for integers.
Integer reduce_integers(DataType type, Op op, Sources sources, std::size_t index) {
  Integer result = wrap(type, bits_at(type, sources[0], index));
  for (const std::byte* source : sources.subspan(1))
    result = combine_integers(type, op, result, wrap(type, bits_at(type, source, index)));
  return result;
}

bool reduce_bools(Op op, Sources sources, std::size_t index) {
  std::size_t trues = 0;
  for (const std::byte* source : sources) trues += source[index] != std::byte{0} ? 1 : 0;
  if (op == Op::bit_xor) return trues % 2 == 1;
  if (op == Op::product || op == Op::min || op == Op::bit_and) return trues == sources.size();
  return trues > 0;
}

template <typename Float>
Float reduce_floats(DataType type, Op op, Sources sources, std::size_t index) {
  if (sources.size() == 1) return static_cast<Float>(value_at(type, sources[0], index));
  std::size_t middle = 1;
  while (2 * middle < sources.size()) middle *= 2;
  const auto left = reduce_floats<Float>(type, op, sources.first(middle), index);
  const auto right = reduce_floats<Float>(type, op, sources.subspan(middle), index);
  if (op == Op::sum || op == Op::average || op == Op::premultiplied_sum) return left + right;
  if (op == Op::product) return left * right;
  if (std::isnan(left) || std::isnan(right)) return static_cast<Float>(kNan);
  const bool left_is_less = left < right || (left == right && std::signbit(left));
  return left_is_less == (op == Op::min) ? left : right;
}

template <typename Float>
double float_result(DataType type, Op op, Sources sources, std::size_t index, std::size_t divisor) {
  const auto result = reduce_floats<Float>(type, op, sources, index);
  return op == Op::average ? result / static_cast<Float>(divisor) : result;
}

std::uint64_t extreme_bits(DataType type, std::uint64_t choice) {
  const std::uint64_t top = top_bit(type);
  if (!is_floating(type)) {
    const std::uint64_t values[] = {0, 1, 2, top - 1, top, top + 1, ~std::uint64_t{0}};
    return values[choice % std::size(values)];
  }
  const std::uint64_t normal = first_normal(type);
  const std::uint64_t inf = infinity(type);
  const std::uint64_t magnitudes[] = {0,       0,   1,       normal - 1,       normal,
                                      inf - 1, inf, inf + 1, inf + normal / 2, top - 1};
  return magnitudes[choice / 2 % std::size(magnitudes)] + choice % 2 * top;
}

}  // namespace

std::vector<std::byte> reference_reduce(DataType type, Op op,
                                        const std::vector<const std::byte*>& sources,
                                        std::size_t count, std::size_t divisor) {
  if (!supports(type, op) || sources.empty() || divisor == 0)
    throw std::invalid_argument("reference_reduce: no such reduction");
  std::vector<std::byte> result(count * size_of(type));
  for (std::size_t i = 0; i < count; ++i) {
    if (type == DataType::float64) {
      set_value(type, result.data(), i, float_result<double>(type, op, sources, i, divisor));
    } else if (is_floating(type)) {
      set_value(type, result.data(), i, float_result<float>(type, op, sources, i, divisor));
    } else if (type == DataType::boolean) {
      set_bits(type, result.data(), i, reduce_bools(op, sources, i) ? 1 : 0);
    } else {
      Integer value = reduce_integers(type, op, sources, i);
      if (op == Op::truncated_average) value /= divisor;
      set_bits(type, result.data(), i, static_cast<std::uint64_t>(value));
    }
  }
  return result;
}

std::vector<std::byte> reference_scale(DataType type, const std::byte* source, std::size_t count,
                                       double factor) {
  if (!supports(type, Op::premultiplied_sum))
    throw std::invalid_argument("reference_scale: no such type");
  std::vector<std::byte> result(count * size_of(type));
  for (std::size_t i = 0; i < count; ++i) {
    const double value = value_at(type, source, i);
    if (type == DataType::float64) {
      set_value(type, result.data(), i, value * factor);
    } else if (is_floating(type)) {
      set_value(type, result.data(), i, static_cast<float>(value) * static_cast<float>(factor));
    } else {
      const Integer product = wrap(type, bits_at(type, source, i)) * static_cast<Integer>(factor);
      set_bits(type, result.data(), i, static_cast<std::uint64_t>(product));
    }
  }
  return result;
}

void fill_extreme(DataType type, std::byte* data, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint64_t kind = random() % 16;
    const std::uint64_t bits = random();
    if (type == DataType::boolean) {
      set_bits(type, data, i, bits % 2);
    } else if (kind < 2) {
      set_bits(type, data, i, extreme_bits(type, bits));
    } else if (kind == 2 || !is_floating(type)) {
      set_bits(type, data, i, bits);
    } else {
      // Values of like size, in [-2, 2], whose sum depends on the order.
      set_value(type, data, i, static_cast<double>(bits) * 0x1p-62 - 2);
    }
  }
}

std::optional<std::size_t> first_difference(DataType type, const std::byte* a, const std::byte* b,
                                            std::size_t count) {
  if (count == 0 || std::memcmp(a, b, count * size_of(type)) == 0) return std::nullopt;
  for (std::size_t i = 0; i < count; ++i) {
    if (bits_at(type, a, i) == bits_at(type, b, i)) continue;
    if (!std::isnan(value_at(type, a, i)) || !std::isnan(value_at(type, b, i))) return i;
  }
  return std::nullopt;
}

double value_at(DataType type, const std::byte* data, std::size_t index) {
  const std::uint64_t bits = bits_at(type, data, index);
  if (type == DataType::float64) return std::bit_cast<double>(bits);
  if (type == DataType::float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return is_floating(type) ? decode_16(type, bits) : static_cast<double>(wrap(type, bits));
}

void set_value(DataType type, std::byte* data, std::size_t index, double value) {
  if (type == DataType::float64) {
    set_bits(type, data, index, std::bit_cast<std::uint64_t>(value));
  } else if (type == DataType::float32) {
    set_bits(type, data, index, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  } else if (is_floating(type)) {
    set_bits(type, data, index, encode_16(type, value));
  } else if (type == DataType::boolean) {
    set_bits(type, data, index, value != 0 ? 1 : 0);
  } else {
    set_bits(type, data, index, static_cast<std::uint64_t>(static_cast<Integer>(value)));
  }
}

}  // namespace ringfold::test
