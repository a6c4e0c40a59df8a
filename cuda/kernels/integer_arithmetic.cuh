// Integer and bool reductions, as reduce_copy.cuh describes them. Narrow elements stay side by side
// in their words.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/reduce_job.hpp"

namespace ringfold::detail::device {

// A pack as words that each hold one Unsigned or several.
template <typename Unsigned>
struct IntegerLanes {
  using Word = std::common_type_t<Unsigned, std::uint32_t>;
  static constexpr int kWords = kPackBytes / sizeof(Word);
  using Value = Registers<Word, kWords>;

  static constexpr int kBits = 8 * sizeof(Unsigned);
  static constexpr int kWordBits = 8 * sizeof(Word);
  static constexpr Word kLane = static_cast<Unsigned>(-1);
  // The lowest and the highest bit of every lane.
  static constexpr Word kLowBits = ~Word{0} / kLane;
  static constexpr Word kHighBits = kLowBits << (kBits - 1);
  static constexpr bool kCommon = false;

  __device__ static Value widen(const Pack& pack) { return same_bits<Value>(pack); }
  __device__ static Pack finish(const Value& value) { return same_bits<Pack>(value); }

  // Lane by lane, keeping what fits.
  template <typename Function>
  __device__ static Word each_lane(Word left, Word right, Function function) {
    Word result = 0;
#pragma unroll
    for (int bit = 0; bit < kWordBits; bit += kBits)
      result |= (function(left >> bit & kLane, right >> bit & kLane) & kLane) << bit;
    return result;
  }

  __device__ static Word multiply(Word left, Word right) {
    return each_lane(left, right, [](Word a, Word b) { return a * b; });
  }
};

__device__ inline bool is_signed_integer(DataType type) {
  return type == DataType::int8 || type == DataType::int16 || type == DataType::int32 ||
         type == DataType::int64;
}

// Also the pre-multiplied sum and the truncated average.
template <typename Unsigned>
class IntegerSum : public IntegerLanes<Unsigned> {
  using Lanes = IntegerLanes<Unsigned>;
  using Word = typename Lanes::Word;

 public:
  using Value = typename Lanes::Value;
  static constexpr bool kCommon = true;

  __device__ explicit IntegerSum(const ReduceJob& job)
      : divisor_(job.op == Op::truncated_average ? job.divisor : 1),
        is_signed_(is_signed_integer(job.type)) {}

  __device__ static Pack scale(const Pack& pack, double factor) {
    const Word factors = static_cast<Unsigned>(static_cast<std::int64_t>(factor)) * Lanes::kLowBits;
    Value value = Lanes::widen(pack);
#pragma unroll
    for (Word& word : value.at) word = Lanes::multiply(word, factors);
    return Lanes::finish(value);
  }

  __device__ static Word combine(Word left, Word right) {
    if constexpr (Lanes::kBits == Lanes::kWordBits) return left + right;
    // Without its highest bit, no lane carries into the next.
    constexpr Word kHigh = Lanes::kHighBits;
    return ((left & ~kHigh) + (right & ~kHigh)) ^ ((left ^ right) & kHigh);
  }

  __device__ Pack finish(Value value) const {
    if (divisor_ == 1) return Lanes::finish(value);
      // A division is long, so the words file past one copy of it.
#pragma unroll 1
    for (int turn = 0; turn < Lanes::kWords; ++turn) {
      const Word quotients =
          Lanes::each_lane(value.at[0], 0, [this](Word lane, Word) { return divide(lane); });
#pragma unroll
      for (int i = 1; i < Lanes::kWords; ++i) value.at[i - 1] = value.at[i];
      value.at[Lanes::kWords - 1] = quotients;
    }
    return Lanes::finish(value);
  }

 private:
  __device__ Word divide(Word lane) const {
    const bool negative = is_signed_ && lane >> (Lanes::kBits - 1) != 0;
    const Word quotient = (negative ? (0 - lane) & Lanes::kLane : lane) / divisor_;
    return negative ? 0 - quotient : quotient;
  }

  std::uint32_t divisor_;
  bool is_signed_;
};

template <typename Unsigned>
struct IntegerProduct : IntegerLanes<Unsigned> {
  using Word = typename IntegerLanes<Unsigned>::Word;

  __device__ static Word combine(Word left, Word right) {
    return IntegerLanes<Unsigned>::multiply(left, right);
  }
};

// Min and max of either sign are all the unsigned max, once the right bits are flipped.
template <typename Unsigned>
class IntegerExtreme : public IntegerLanes<Unsigned> {
  using Lanes = IntegerLanes<Unsigned>;
  using Word = typename Lanes::Word;

 public:
  using Value = typename Lanes::Value;

  __device__ explicit IntegerExtreme(const ReduceJob& job)
      : flips_((is_signed_integer(job.type) ? Lanes::kHighBits : 0) ^
               (job.op == Op::min ? ~Word{0} : 0)) {}

  __device__ Value widen(const Pack& pack) const { return flip(Lanes::widen(pack)); }
  __device__ Pack finish(const Value& value) const { return Lanes::finish(flip(value)); }

  __device__ static Word combine(Word left, Word right) {
    if constexpr (Lanes::kBits == Lanes::kWordBits) return left > right ? left : right;
    // Where a lane's highest bits agree, the left wins unless its lower ones need to borrow.
    constexpr Word kHigh = Lanes::kHighBits;
    const Word unborrowed = (left | kHigh) - (right & ~kHigh);
    const Word wins = ((left & ~right) | (~(left ^ right) & unborrowed)) & kHigh;
    const Word chosen = (wins >> (Lanes::kBits - 1)) * Lanes::kLane;
    return (left & chosen) | (right & ~chosen);
  }

 private:
  __device__ Value flip(Value value) const {
#pragma unroll
    for (Word& word : value.at) word ^= flips_;
    return value;
  }

  Word flips_;
};

// And, or and xor, of any width: a | b is (a & b) ^ (a ^ b), and the other two are its halves.
class Bitwise : public IntegerLanes<std::uint32_t> {
 public:
  __device__ explicit Bitwise(Op op)
      : if_both_(op == Op::bit_xor ? 0 : ~0U), if_one_(op == Op::bit_and ? 0 : ~0U) {}

  __device__ Word combine(Word left, Word right) const {
    return (left & right & if_both_) ^ ((left ^ right) & if_one_);
  }

 private:
  Word if_both_;
  Word if_one_;
};

// A bitwise operation on bytes that are first made 0 or 1.
class Logical : public Bitwise {
 public:
  __device__ explicit Logical(Op op) : Bitwise(as_bitwise(op)) {}

  __device__ static Value widen(Pack pack) {
#pragma unroll
    for (Word& word : pack.at) word = (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >> 7 & 0x01010101;
    return pack;
  }

 private:
  __device__ static Op as_bitwise(Op op) {
    if (op == Op::sum || op == Op::max) return Op::bit_or;
    return op == Op::product || op == Op::min ? Op::bit_and : op;
  }
};

}  // namespace ringfold::detail::device
