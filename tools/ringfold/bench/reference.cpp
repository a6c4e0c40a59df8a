// Values are worked out once, for a table of slots. A buffer is made of tiles, each a run of slots
// from its own place in the table, so filling and checking run at memory speed for any rank count.

#include "bench/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ringfold::cli {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

constexpr std::size_t kTile = 1024;
// A prime, so that no two of this many tiles in a row start at the same slot.
constexpr std::size_t kStarts = 16381;
constexpr std::size_t kSlots = kStarts + kTile;

constexpr int kLargestFactor = 3;

// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// What one rank's value in one slot is made from.
struct Draw {
  Draw(std::size_t slot, int rank, int ranks)
      : shared(mix(slot)), own(mix(shared + rank)), turn(static_cast<int>((slot + rank) % ranks)) {}

  // From 1 to 254. The rank whose turn it is holds the only extreme.
  int level(Op op) const {
    const int distance = turn == 0 ? 0 : 1 + static_cast<int>(own % 63);
    return 64 + static_cast<int>(shared % 128) + (op == Op::min ? distance : -distance);
  }

  std::uint64_t shared;  // Random, and the same on all ranks.
  std::uint64_t own;     // Random for each rank.
  int turn;              // The ranks' order in this slot; each comes first in some.
};

// Values are kept in the top bits of a word, where they wrap and compare as the narrow type does.
class Integers {
 public:
  using Value = std::uint64_t;

  Integers(DataType type, Op op, int ranks)
      : op_(op),
        ranks_(ranks),
        shift_(64 - 8 * static_cast<int>(size_of(type))),
        signed_(type == DataType::int8 || type == DataType::int16 || type == DataType::int32 ||
                type == DataType::int64) {}

  Value value(const Draw& draw) const {
    const Value one = Value{1} << shift_;
    const Value random = draw.own << shift_;
    // Random bits saturate after a few ranks, so one bit is left for the first rank to decide.
    const Value mark = one << draw.shared % (64 - shift_);
    const Value sparse = (random & draw.shared & ~mark) | (draw.turn == 0 ? mark : 0);
    switch (op_) {
      case Op::product: return (random | one) == one ? 3 * one : random | one;  // Odd: never 0.
      case Op::min:
      case Op::max: return ((Value(draw.level(op_)) << 56 | random >> 8) & -one) ^ sign_bit();
      case Op::bit_or: return sparse;
      case Op::bit_and: return ~sparse & -one;
      default: return random == 0 ? one : random;
    }
  }

  Value combine(Value a, Value b) const {
    const bool less = (a ^ sign_bit()) < (b ^ sign_bit());
    switch (op_) {
      case Op::product: return a * (b >> shift_);
      case Op::min: return less ? a : b;
      case Op::max: return less ? b : a;
      case Op::bit_and: return a & b;
      case Op::bit_or: return a | b;
      case Op::bit_xor: return a ^ b;
      default: return a + b;
    }
  }

  Value finish(Value total) const {
    if (op_ != Op::truncated_average) return total;
    if (!signed_) return (total >> shift_) / ranks_ << shift_;
    return static_cast<Value>((static_cast<std::int64_t>(total) >> shift_) / ranks_) << shift_;
  }

  Value scale(Value own, int factor) const { return own * static_cast<Value>(factor); }
  Value steady(Value own) const { return own; }
  std::uint64_t bits(Value element) const { return element >> shift_; }

 private:
  Value sign_bit() const { return signed_ ? Value{1} << 63 : 0; }

  Op op_;
  int ranks_;
  int shift_;
  bool signed_;
};

class Booleans {
 public:
  using Value = bool;

  explicit Booleans(Op op) : op_(op) {}

  // Unless every rank counts, as in xor, the one whose turn it is decides.
  Value value(const Draw& draw) const {
    if (op_ == Op::bit_xor) return draw.own % 4 != 0;
    return (draw.turn == 0 && draw.shared % 3 != 0) != is_and();
  }

  Value combine(Value a, Value b) const {
    if (op_ == Op::bit_xor) return a != b;
    return is_and() ? a && b : a || b;
  }

  Value finish(Value total) const { return total; }
  Value scale(Value own, int /*factor*/) const { return own; }
  Value steady(Value own) const { return own; }
  std::uint64_t bits(Value element) const { return element ? 1 : 0; }

 private:
  bool is_and() const { return op_ == Op::product || op_ == Op::min || op_ == Op::bit_and; }

  Op op_;
};

class Floats {
 public:
  using Value = double;

  Floats(DataType type, Op op, int ranks) : type_(type), op_(op), ranks_(ranks) {}

  Value value(const Draw& draw) const {
    const double sign = draw.own >> 63 != 0 ? -1 : 1;
    if (op_ == Op::min || op_ == Op::max) return draw.level(op_) - 127.5;
    if (op_ == Op::product) {
      // One odd factor and at most eleven powers of two stay within the range of float16.
      if (draw.turn == 0) return sign * static_cast<double>(3 + 2 * (draw.own % 7));
      if (draw.turn > 11) return sign;
      return draw.own % 2 == 0 ? sign * 2 : sign / 2;
    }
    // Whole numbers so small that every partial sum is exact. With too many ranks they take turns.
    const std::uint64_t exact = std::uint64_t{1} << precision();
    const std::uint64_t active = std::min<std::uint64_t>(ranks_, exact / 4);
    if (static_cast<std::uint64_t>(draw.turn) >= active) return 0;
    const std::uint64_t room = exact / active / (op_ == Op::premultiplied_sum ? kLargestFactor : 1);
    return sign * static_cast<double>(1 + draw.own % room);
  }

  Value combine(Value a, Value b) const {
    switch (op_) {
      case Op::product: return a * b;
      case Op::min: return std::min(a, b);
      case Op::max: return std::max(a, b);
      default: return a + b;
    }
  }

  Value finish(Value total) const {
    if (op_ != Op::average) return total;
    if (type_ == DataType::float64) return total / ranks_;
    return static_cast<float>(total) / static_cast<float>(ranks_);
  }

  Value scale(Value own, int factor) const { return own * factor; }

  Value steady(Value own) const {
    if (op_ == Op::min || op_ == Op::max) return own;
    return op_ == Op::product ? 1 : 0;
  }

  std::uint64_t bits(Value element) const {
    if (type_ == DataType::float64) return std::bit_cast<std::uint64_t>(element);
    if (type_ == DataType::float32)
      return std::bit_cast<std::uint32_t>(static_cast<float>(element));
    // Rounds to nearest even. The significand's leading one, and any carry, add to the exponent.
    const int fraction_bits = precision() - 1;
    const int least_exponent = type_ == DataType::float16 ? -14 : -126;
    const int exponent =
        std::max(element == 0 ? least_exponent : std::ilogb(element), least_exponent);
    const auto significand = std::lrint(std::ldexp(std::abs(element), fraction_bits - exponent));
    return (element < 0 ? 0x8000 : 0) + ((exponent - least_exponent) << fraction_bits) +
           significand;
  }

 private:
  int precision() const {
    switch (type_) {
      case DataType::bfloat16: return 8;
      case DataType::float16: return 11;
      case DataType::float32: return 24;
      default: return 53;
    }
  }

  DataType type_;
  Op op_;
  int ranks_;
};

// Calls visit(offset in the buffer, offset in a table, length), all in bytes, for each tile.
template <typename Visit>
void for_each_tile(ConstBuffer buffer, std::uint64_t seed, std::uint64_t stream, Visit visit) {
  const std::size_t width = size_of(buffer.type);
  std::size_t start = (mix(seed) % kStarts + stream * 1031) % kStarts;
  for (std::size_t first = 0; first < buffer.count; first += kTile) {
    visit(first * width, start * width, std::min(kTile, buffer.count - first) * width);
    start = (start + 7919) % kStarts;
  }
}

void copy_tiles(const std::vector<std::byte>& table, Buffer buffer, std::uint64_t seed,
                std::uint64_t stream) {
  for_each_tile(buffer, seed, stream,
                [&](std::size_t offset, std::size_t start, std::size_t bytes) {
                  std::memcpy(static_cast<std::byte*>(buffer.data) + offset, &table[start], bytes);
                });
}

std::uint64_t compare_tiles(const std::vector<std::byte>& table, ConstBuffer buffer,
                            std::uint64_t seed, std::uint64_t stream) {
  const std::size_t width = size_of(buffer.type);
  std::uint64_t different = 0;
  for_each_tile(buffer, seed, stream,
                [&](std::size_t offset, std::size_t start, std::size_t bytes) {
                  const std::byte* tile = static_cast<const std::byte*>(buffer.data) + offset;
                  if (std::memcmp(tile, &table[start], bytes) == 0) return;
                  for (std::size_t at = 0; at < bytes; at += width) {
                    if (std::memcmp(tile + at, &table[start + at], width) != 0) ++different;
                  }
                });
  return different;
}

}  // namespace

Reference::Reference(DataType type, Op op, int rank, int ranks) {
  const std::size_t width = size_of(type);
  for (Table* table : {&input_, &steady_, &result_, &poison_}) table->resize(kSlots * width);
  const auto tabulate = [&](const auto& numbers) {
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      const auto store = [&](Table& table, std::uint64_t bits) {
        std::memcpy(&table[slot * width], &bits, width);
      };
      const auto term = [&](int from) {
        const auto value = numbers.value(Draw(slot, from, ranks));
        return op == Op::premultiplied_sum ? numbers.scale(value, factor(from)) : value;
      };
      auto total = term(0);
      for (int other = 1; other < ranks; ++other) total = numbers.combine(total, term(other));
      const auto own = numbers.value(Draw(slot, rank, ranks));
      const std::uint64_t result = numbers.bits(numbers.finish(total));
      store(input_, numbers.bits(own));
      store(steady_, numbers.bits(numbers.steady(own)));
      store(result_, result);
      store(poison_, ~result);
    }
  };
  if (is_floating(type)) {
    tabulate(Floats(type, op, ranks));
  } else if (type == DataType::boolean) {
    tabulate(Booleans(op));
  } else {
    tabulate(Integers(type, op, ranks));
  }
}

int Reference::factor(int rank) {
  constexpr int kFactors[] = {kLargestFactor, -1, -kLargestFactor};
  return kFactors[rank % std::size(kFactors)];
}

void Reference::fill(Buffer buffer, std::uint64_t seed, std::uint64_t stream) const {
  copy_tiles(input_, buffer, seed, stream);
}

void Reference::fill_steady(Buffer buffer) const { copy_tiles(steady_, buffer, 0, 0); }

void Reference::poison(Buffer buffer, std::uint64_t seed, std::uint64_t stream) const {
  copy_tiles(poison_, buffer, seed, stream);
}

std::uint64_t Reference::count_wrong(ConstBuffer buffer, std::uint64_t seed,
                                     std::uint64_t stream) const {
  return compare_tiles(result_, buffer, seed, stream);
}

std::uint64_t Reference::count_changed(ConstBuffer buffer, std::uint64_t seed,
                                       std::uint64_t stream) const {
  return compare_tiles(input_, buffer, seed, stream);
}

}  // namespace ringfold::cli
