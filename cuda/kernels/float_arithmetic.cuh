// Floating-point reductions, as reduce_copy.cuh describes them.
//
// __half2float, __floats2half2_rn and __floats2bfloat162_rn are one instruction each on a GPU, and
// NVIDIA's own C++ on a CPU. Nothing else here differs between the two, and no NaN that those
// three make is kept.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/reduce_job.hpp"

namespace ringfold::detail::device {

template <typename Number>
using BitsOf = std::conditional_t<sizeof(Number) == 4, std::uint32_t, std::uint64_t>;

template <typename Number>
__device__ inline bool is_nan(Number number) {
  return number != number;  // NOLINT(misc-redundant-expression)
}

// A format's widen() is exact. Its narrow() rounds to nearest even, and sets every bit of a NaN.
template <typename T>
struct NativeFormat {
  using Number = T;
  static constexpr int kCount = kPackBytes / sizeof(T);
  using Value = Registers<T, kCount>;

  __device__ static Value widen(const Pack& pack) { return same_bits<Value>(pack); }

  __device__ static Pack narrow(const Value& value) {
    Registers<BitsOf<T>, kCount> bits;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      bits.at[i] = is_nan(value.at[i]) ? ~BitsOf<T>{0} : same_bits<BitsOf<T>>(value.at[i]);
    return same_bits<Pack>(bits);
  }
};

// Two 16-bit floats in a word.
struct Float16Pair {
  __device__ static float low(std::uint32_t word) {
    return __half2float(__half_raw{static_cast<std::uint16_t>(word)});
  }
  __device__ static float high(std::uint32_t word) { return low(word >> 16); }
  __device__ static std::uint32_t round(float first, float second) {
    return same_bits<std::uint32_t>(static_cast<__half2_raw>(__floats2half2_rn(first, second)));
  }
};

struct BFloat16Pair {
  __device__ static float low(std::uint32_t word) { return same_bits<float>(word << 16); }
  __device__ static float high(std::uint32_t word) { return same_bits<float>(word & 0xffff0000); }
  __device__ static std::uint32_t round(float first, float second) {
    return same_bits<std::uint32_t>(
        static_cast<__nv_bfloat162_raw>(__floats2bfloat162_rn(first, second)));
  }
};

template <typename Pair>
struct PairedFormat {
  using Number = float;
  using Value = Registers<float, 8>;

  __device__ static Value widen(const Pack& pack) {
    Value value;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      value.at[2 * i] = Pair::low(pack.at[i]);
      value.at[2 * i + 1] = Pair::high(pack.at[i]);
    }
    return value;
  }

  __device__ static Pack narrow(const Value& value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float low = value.at[2 * i], high = value.at[2 * i + 1];
      pack.at[i] = Pair::round(low, high);
      if (is_nan(low)) pack.at[i] |= 0x0000ffff;
      if (is_nan(high)) pack.at[i] |= 0xffff0000;
    }
    return pack;
  }
};

template <typename Number, int kCount>
__device__ inline Registers<Number, kCount> times(Registers<Number, kCount> value, Number factor) {
#pragma unroll
  for (Number& number : value.at) number *= factor;
  return value;
}

// Also the pre-multiplied sum and the average.
template <typename Format>
class FloatSum : public Format {
  using Number = typename Format::Number;

 public:
  using Value = typename Format::Value;
  static constexpr bool kCommon = true;

  __device__ explicit FloatSum(const ReduceJob& job)
      : divisor_(job.op == Op::average ? job.divisor : 1), operand_(static_cast<Number>(divisor_)) {
    if (divisor_ != 1 && multiplies()) operand_ = 1 / operand_;
  }

  __device__ static Pack scale(const Pack& pack, double factor) {
    return Format::narrow(times(Format::widen(pack), static_cast<Number>(factor)));
  }

  __device__ static Number combine(Number left, Number right) { return left + right; }

  __device__ Pack finish(Value value) const {
    if (!multiplies()) {
#pragma unroll
      for (Number& number : value.at) number /= operand_;
    } else if (divisor_ != 1) {
      value = times(value, operand_);
    }
    return Format::narrow(value);
  }

 private:
  // A power of two has an exact reciprocal, and multiplying by it gives the quotient's bits.
  __device__ bool multiplies() const { return (divisor_ & (divisor_ - 1)) == 0; }

  std::uint32_t divisor_;
  Number operand_;
};

template <typename Format>
struct FloatProduct : Format {
  using Number = typename Format::Number;
  static constexpr bool kCommon = false;

  __device__ static Number combine(Number left, Number right) { return left * right; }
  __device__ static Pack finish(const typename Format::Value& value) {
    return Format::narrow(value);
  }
};

// The min is the max of the negated numbers, negated.
template <typename Format>
class FloatExtreme {
  using Number = typename Format::Number;

 public:
  using Value = typename Format::Value;
  static constexpr bool kCommon = false;

  __device__ explicit FloatExtreme(const ReduceJob& job) : sign_(job.op == Op::min ? -1 : 1) {}

  __device__ Value widen(const Pack& pack) const { return times(Format::widen(pack), sign_); }
  __device__ Pack finish(const Value& value) const { return Format::narrow(times(value, sign_)); }

  // Not fmax, which drops a NaN and may take either zero.
  __device__ static Number combine(Number left, Number right) {
    const auto common = same_bits<BitsOf<Number>>(left) & same_bits<BitsOf<Number>>(right);
    const Number larger = left > right || is_nan(left) ? left : right;
    return left == right ? same_bits<Number>(common) : larger;
  }

 private:
  Number sign_;
};

}  // namespace ringfold::detail::device
