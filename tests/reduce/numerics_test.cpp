// The promises of docs/numerics.md. Expected values are stated here, not taken from
// reference_reduce, which has to give them too.

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>
#include <tuple>

#include "reduce/float_mode.hpp"
#include "reduce/reduce.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {
namespace {

using detail::DefaultFloatMode;
using detail::kernel_sets;
using detail::KernelSet;
using Bytes = std::vector<std::byte>;
using Values = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr DataType kFloatTypes[] = {DataType::float16, DataType::bfloat16, DataType::float32,
                                    DataType::float64};

// Whole vectors, then every piece of a tail, on every set.
std::size_t body_and_tail(DataType type) { return 127 / size_of(type); }

Bytes encode(DataType type, const Values& values) {
  Bytes bytes(values.size() * size_of(type));
  for (std::size_t i = 0; i < values.size(); ++i) set_value(type, bytes.data(), i, values[i]);
  return bytes;
}

double decode(DataType type, std::uint64_t bits) {
  return value_at(type, reinterpret_cast<const std::byte*>(&bits), 0);
}

void check(DataType type, Op op, const std::vector<Bytes>& inputs, const Bytes& expected,
           std::size_t divisor = 1) {
  CAPTURE(to_string(type), to_string(op), divisor);
  const std::size_t count = expected.size() / size_of(type);
  std::vector<const std::byte*> sources(inputs.size());
  std::transform(inputs.begin(), inputs.end(), sources.begin(), [](auto& in) { return in.data(); });

  const auto compare = [&](std::string_view name, const Bytes& result) {
    const std::size_t i =
        first_difference(type, result.data(), expected.data(), count).value_or(count);
    INFO(name << (i < count ? " gave " + std::to_string(value_at(type, result.data(), i)) : ""));
    REQUIRE(i == count);
  };
  compare("the reference", reference_reduce(type, op, sources, count, divisor));
  for (const KernelSet& set : kernel_sets()) {
    Bytes result(expected.size(), std::byte{0x55});
    set.find(type, op)({sources.data(), sources.size(), result.data(), nullptr, count, divisor});
    compare(set.name, result);
  }
}

// Source i holds values[i] in every position.
void check_everywhere(DataType type, Op op, const Values& values, double expected) {
  CAPTURE(values, expected);
  std::vector<Bytes> inputs;
  for (const double value : values)
    inputs.push_back(encode(type, Values(body_and_tail(type), value)));
  check(type, op, inputs, encode(type, Values(body_and_tail(type), expected)), values.size());
}

Bytes pack(const std::vector<std::uint16_t>& patterns) {
  const auto bytes = std::as_bytes(std::span(patterns));
  return {bytes.begin(), bytes.end()};
}

std::vector<std::uint16_t> all_patterns() {
  std::vector<std::uint16_t> patterns(1 << 16);
  for (std::size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<std::uint16_t>(i);
  return patterns;
}

TEST_CASE("the reference knows the landmarks of both 16-bit formats") {
  const std::tuple<DataType, std::uint16_t, double> landmarks[] = {
      {DataType::float16, 0x0001, 0x1p-24},    {DataType::float16, 0x0400, 0x1p-14},
      {DataType::float16, 0xbe00, -1.5},       {DataType::float16, 0x7bff, 65504},
      {DataType::float16, 0xfc00, -kInfinity}, {DataType::bfloat16, 0x0001, 0x1p-133},
      {DataType::bfloat16, 0xbfc0, -1.5},      {DataType::bfloat16, 0x7f7f, 0x1.fep127},
      {DataType::bfloat16, 0x7f80, kInfinity}};
  for (const auto& [type, bits, value] : landmarks) {
    CHECK(decode(type, bits) == value);
    CHECK(encode(type, {value}) == pack({bits}));
  }
  const auto differ = [](std::uint16_t a, std::uint16_t b) {
    return first_difference(DataType::float16, pack({1, a}).data(), pack({1, b}).data(), 2) == 1;
  };
  CHECK(differ(0x0000, 0x8000));
  CHECK(differ(0x7c00, 0x7c01));
  CHECK_FALSE(differ(0x7c01, 0xffff));
}

TEST_CASE("every 16-bit pattern survives widening and narrowing") {
  const Bytes patterns = pack(all_patterns());
  for (const DataType type : {DataType::float16, DataType::bfloat16}) {
    check(type, Op::sum, {patterns}, patterns);
    check(type, Op::sum, {patterns, encode(type, Values(1 << 16, -0.0))}, patterns);
    check(type, Op::product, {encode(type, Values(1 << 16, 1)), patterns}, patterns);
    for (const Op op : {Op::min, Op::max}) check(type, op, {patterns, patterns}, patterns);
  }
}

// Each value, plus half the gap to the next, plus a nudge to one side or none. The last tie is the
// one with infinity. Half a gap between small values is no 16-bit number, so those are scaled up,
// and the average's division scales them back in float32.
TEST_CASE("narrowing rounds ties to even and their neighbours to nearest") {
  for (const DataType type : {DataType::float16, DataType::bfloat16}) {
    const unsigned one = type == DataType::float16 ? 0x3c00 : 0x3f80;
    const unsigned infinity = type == DataType::float16 ? 0x7c00 : 0x7f80;
    const double least = decode(type, 1);
    for (const int side : {-1, 0, 1}) {
      for (const bool small : {true, false}) {
        const double scale = small ? 4096 : 1;
        Values lows, half_gaps, nudges;
        std::vector<std::uint16_t> expected;
        for (unsigned bits = small ? 0 : one; bits < (small ? one : infinity); ++bits) {
          const double low = decode(type, bits);
          const double gap =
              bits + 1 == infinity ? low - decode(type, bits - 1) : decode(type, bits + 1) - low;
          // One float32 step where the format can express it, else as little as it can.
          const auto tie = static_cast<float>(low + gap / 2);
          const double step = std::nextafter(tie, std::numeric_limits<float>::infinity()) - tie;
          const double nudge = std::max(step * scale, least);
          const unsigned up = side == 0 ? bits % 2 : side > 0;
          for (const double sign : {1, -1}) {
            lows.push_back(sign * low * scale);
            half_gaps.push_back(sign * gap / 2 * scale);
            nudges.push_back(sign * side * nudge);
            expected.push_back(static_cast<std::uint16_t>((bits + up) | (sign < 0 ? 0x8000 : 0)));
          }
        }
        CAPTURE(side, small);
        check(type, small ? Op::average : Op::sum,
              {encode(type, lows), encode(type, half_gaps), encode(type, nudges)}, pack(expected),
              static_cast<std::size_t>(scale));
      }
    }
  }
}

TEST_CASE("a result beyond the format's range is infinite, and one below it is zero") {
  const std::pair<DataType, std::uint64_t> largest[] = {{DataType::float16, 0x7bff},
                                                        {DataType::bfloat16, 0x7f7f},
                                                        {DataType::float32, 0x7f7fffff},
                                                        {DataType::float64, 0x7fefffffffffffff}};
  for (const auto& [type, bits] : largest) {
    const double most = decode(type, bits);
    const double least = decode(type, 1);
    check_everywhere(type, Op::sum, {most, most}, kInfinity);
    check_everywhere(type, Op::product, {most, -most}, -kInfinity);
    check_everywhere(type, Op::product, {least, -least}, -0.0);
    check_everywhere(type, Op::sum, {least, least, least}, 3 * least);
    check_everywhere(type, Op::sum, {kInfinity, -kInfinity}, kNan);
  }
}

TEST_CASE("16-bit floats accumulate in float32 and round once") {
  for (std::size_t holder = 0; holder < 5; ++holder) {
    Values values(5, 1);
    values[holder] = 256;
    check_everywhere(DataType::bfloat16, Op::sum, values, 260);
    values[holder] = 2048;
    check_everywhere(DataType::float16, Op::sum, values, 2052);
  }
  check_everywhere(DataType::float16, Op::average, {65504, 65504, 65504}, 65504);
  check_everywhere(DataType::float16, Op::product, {1024, 1024, 0x1p-10}, 1024);
}

TEST_CASE("sources combine pairwise") {
  // Adding 1 to this changes nothing, and adding 2 does.
  constexpr double kBig = 0x1p24;
  check_everywhere(DataType::float32, Op::sum, {kBig, 1, 1}, kBig);
  check_everywhere(DataType::float32, Op::sum, {kBig, 1, 1, 1}, kBig + 2);
  check_everywhere(DataType::float32, Op::sum, {kBig, 0, 0, 1, 1, 0, 1}, kBig + 2);
}

TEST_CASE("average is the sum, then a true division") {
  for (const std::size_t divisor : {2, 3, 5, 6, 7, 8, 49}) {
    Values sums(1001);
    Values quotients(sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] = static_cast<double>(i % 256);
      quotients[i] = sums[i] / static_cast<double>(divisor);
    }
    for (const DataType type : kFloatTypes)
      check(type, Op::average, {encode(type, sums)}, encode(type, quotients), divisor);
  }
}

TEST_CASE("integers wrap, and their average truncates the wrapped sum") {
  check_everywhere(DataType::int32, Op::truncated_average, {1, 2, 2}, 1);
  check_everywhere(DataType::int32, Op::truncated_average, {-1, -2, -2}, -1);
  check_everywhere(DataType::int8, Op::truncated_average, {100, 100, 100}, 14);
  check_everywhere(DataType::int8, Op::sum, {127, 1}, -128);
  check_everywhere(DataType::uint8, Op::product, {255, 255}, 1);
  check_everywhere(DataType::uint16, Op::product, {65535, 65535}, 1);
  check_everywhere(DataType::int64, Op::product, {-0x1p63, -1}, -0x1p63);
  check_everywhere(DataType::uint64, Op::max, {0x1p63, 1}, 0x1p63);
}

TEST_CASE("any byte but 0 is true, and a bool result is 0 or 1") {
  const auto bytes = [](int a, int b, int c, int d) {
    return encode(DataType::uint8, {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * d});
  };
  const std::vector<Bytes> inputs = {bytes(0, 0, 128, 2), bytes(0, 255, 0, 4)};
  for (const Op op : {Op::sum, Op::max, Op::bit_or})
    check(DataType::boolean, op, inputs, bytes(0, 1, 1, 1));
  for (const Op op : {Op::product, Op::min, Op::bit_and})
    check(DataType::boolean, op, inputs, bytes(0, 0, 0, 1));
  check(DataType::boolean, Op::bit_xor, inputs, bytes(0, 1, 1, 0));
  check(DataType::boolean, Op::sum, {inputs[0]}, bytes(0, 0, 1, 1));
  check_everywhere(DataType::boolean, Op::sum, Values(256, 1), 1);
}

TEST_CASE("scaling wraps integers, and rounds a float's product to its type") {
  const std::tuple<DataType, double, double, double> cases[] = {
      {DataType::int8, 100, 3, 44},
      {DataType::uint8, 1, -1, 255},
      {DataType::int64, 1024, 0x1p53, -0x1p63},
      {DataType::bfloat16, 129, 3, 388},
      // The factor is a float32, though no float16.
      {DataType::float16, 0x1p-10, 0x1p20, 1024},
      {DataType::float16, 65504, 2, kInfinity},
      // With the factor in float64, the product would round up.
      {DataType::float32, 3, 1 + 0x1p-24, 3},
      {DataType::float64, 3, 1 + 0x1p-40, 3 + 0x3p-40}};
  for (const auto& [type, value, factor, product] : cases) {
    CAPTURE(to_string(type), value, factor);
    const std::size_t count = body_and_tail(type);
    const Bytes source = encode(type, Values(count, value));
    const Bytes expected = encode(type, Values(count, product));
    CHECK(reference_scale(type, source.data(), count, factor) == expected);
    for (const KernelSet& set : kernel_sets()) {
      CAPTURE(set.name);
      Bytes result(source.size());
      set.find_scale(type)(source.data(), result.data(), count, factor);
      CHECK(result == expected);
    }
  }
}

TEST_CASE("min and max do not depend on the order of NaNs and zeros") {
  for (const DataType type : kFloatTypes) {
    const Values values = {1, kNan, 3, 4};
    std::size_t order[] = {0, 1, 2, 3};
    do {
      const Values permuted = {values[order[0]], values[order[1]], values[order[2]],
                               values[order[3]]};
      for (const Op op : {Op::min, Op::max}) check_everywhere(type, op, permuted, kNan);
    } while (std::next_permutation(std::begin(order), std::end(order)));
    for (const double zero : {0.0, -0.0}) {
      check_everywhere(type, Op::min, {zero, -zero}, -0.0);
      check_everywhere(type, Op::max, {zero, -zero}, 0.0);
    }
  }
}

TEST_CASE("a NaN in any position of any source reaches that position only") {
  for (const DataType type : kFloatTypes) {
    const Bytes ones = encode(type, Values(body_and_tail(type), 1));
    for (std::size_t position = 0; position < body_and_tail(type); ++position) {
      Bytes marked = ones;
      set_value(type, marked.data(), position, kNan);
      for (const std::size_t source_count : {2, 3, 9}) {
        for (std::size_t holder = 0; holder < source_count; ++holder) {
          std::vector<Bytes> inputs(source_count, ones);
          inputs[holder] = marked;
          for (const Op op : {Op::product, Op::min, Op::max, Op::average})
            check(type, op, inputs, marked, source_count);
        }
      }
    }
  }
}

TEST_CASE("a NaN result has every bit set") {
  for (const DataType type : kFloatTypes) {
    const Bytes nans = encode(type, Values(body_and_tail(type), kNan));
    const std::byte* const sources[] = {nans.data(), nans.data()};
    for (const Op op : {Op::sum, Op::product, Op::min, Op::max, Op::average}) {
      for (const KernelSet& set : kernel_sets()) {
        CAPTURE(to_string(type), to_string(op), set.name);
        Bytes result(nans.size());
        set.find(type, op)({sources, 2, result.data(), nullptr, body_and_tail(type)});
        CHECK(result == Bytes(nans.size(), std::byte{0xff}));
      }
    }
  }
}

// Puts the thread in a mode that a host program might choose, and restores it.
class HostMode {
 public:
  HostMode() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    constexpr unsigned kFlushToZero = 0x8000;
    constexpr unsigned kDenormalsAreZero = 0x40;
    _mm_setcsr(_mm_getcsr() | kFlushToZero | kDenormalsAreZero);
#elif defined(__aarch64__)
    constexpr std::uint64_t kFlushToZero = 1 << 24;
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    asm volatile("msr fpcr, %0" : : "r"(mode | kFlushToZero));
#endif
  }
  HostMode(const HostMode&) = delete;
  HostMode& operator=(const HostMode&) = delete;
  ~HostMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

TEST_CASE("DefaultFloatMode hides the host program's mode and then restores it") {
  const Bytes left = encode(DataType::float32, {0x1p-149, 1});
  const Bytes right = encode(DataType::float32, {0x1p-149, 0x1p-30});
  const Bytes expected = encode(DataType::float32, {0x1p-148, 1});
  const std::byte* const sources[] = {left.data(), right.data()};
  for (const KernelSet& set : kernel_sets()) {
    CAPTURE(set.name);
    const auto sum = [&] {
      Bytes result(expected.size());
      set.find(DataType::float32, Op::sum)({sources, 2, result.data(), nullptr, 2});
      return result;
    };
    const HostMode host_mode;
    const Bytes disturbed = sum();
    CHECK(disturbed != expected);
    {
      const DefaultFloatMode default_mode;
      CHECK(sum() == expected);
    }
    CHECK(sum() == disturbed);
  }
}

}  // namespace
}  // namespace ringfold::test
