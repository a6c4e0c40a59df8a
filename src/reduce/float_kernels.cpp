// Floating-point reductions.

#include "reduce/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/float_kernels.cpp"
#include <hwy/foreach_target.h>

#include "reduce/float_formats_inl.hpp"
#include "reduce/kernel_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfold::detail::HWY_NAMESPACE {
namespace {

// Sum, product and average.
template <class Format, Op kOp>
class Arithmetic : public Format {
 public:
  using Value = typename Format::Value;
  static constexpr bool kCommon = kOp != Op::product;

  // A power of two has an exact reciprocal, and multiplying by it gives the quotient's bits.
  HWY_INLINE explicit Arithmetic(std::size_t divisor)
      : multiplies_((divisor & (divisor - 1)) == 0),
        operand_(multiplies_ ? 1 / static_cast<Number>(divisor) : static_cast<Number>(divisor)) {}

  static HWY_INLINE Value combine(Value left, Value right) {
#pragma GCC unroll 2
    for (std::size_t i = 0; i < Value::kParts; ++i) {
      left.part[i] = kOp == Op::product ? hn::Mul(left.part[i], right.part[i])
                                        : hn::Add(left.part[i], right.part[i]);
    }
    return left;
  }

  HWY_INLINE typename Format::Bits finish(Value value) const {
    if constexpr (kOp == Op::average) {
      const auto operand = hn::Set(typename Value::Tag(), operand_);
#pragma GCC unroll 2
      for (auto& part : value.part)
        part = multiplies_ ? hn::Mul(part, operand) : hn::Div(part, operand);
    }
    return Format::narrow(value);
  }

 private:
  using Number = hn::TFromD<typename Value::Tag>;
  bool multiplies_;
  Number operand_;
};

// Min and max. Processors disagree about NaN and -0, so this compares integer keys instead. Keys
// first run -NaN, -inf, ..., -0, +0, ..., +inf, +NaN, and are then rotated until the NaNs of both
// signs lie at the end that wins.
template <typename Unsigned, Unsigned kInfinity, Op kOp>
class Extreme : public ReductionBase<hn::ScalableTag<Unsigned>> {
  using Signed = hwy::MakeSigned<Unsigned>;
  static constexpr hn::ScalableTag<Signed> kKeys{};
  static constexpr Signed kNansOfOneSign = hwy::LimitsMax<Signed>() - Signed{kInfinity};
  static constexpr auto kRotation =
      static_cast<Unsigned>(kOp == Op::min ? kNansOfOneSign : -kNansOfOneSign);

 public:
  using Bits = typename Extreme::ReductionBase::Bits;
  using Value = hn::Vec<hn::ScalableTag<Signed>>;

  explicit Extreme(std::size_t /*divisor*/) {}

  // The rotation wraps, so it is done unsigned: on Arm, GCC assumes that signed lanes never do.
  static HWY_INLINE Value widen(Bits bits) {
    return hn::BitCast(kKeys, hn::Add(reverse_negatives(bits), hn::Set(Extreme::kTag, kRotation)));
  }
  static HWY_INLINE Value combine(Value left, Value right) {
    return kOp == Op::min ? hn::Min(left, right) : hn::Max(left, right);
  }
  static HWY_INLINE Bits finish(Value key) {
    const Bits bits = reverse_negatives(
        hn::Sub(hn::BitCast(Extreme::kTag, key), hn::Set(Extreme::kTag, kRotation)));
    return hn::Or(bits, nan_lanes(bits, kInfinity));
  }

 private:
  static HWY_INLINE Bits reverse_negatives(Bits bits) {
    const Value negative = hn::BroadcastSignBit(hn::BitCast(kKeys, bits));
    return hn::Xor(bits, hn::ShiftRight<1>(hn::BitCast(Extreme::kTag, negative)));
  }
};

template <class Format, hn::TFromD<typename Format::Tag> kInfinity>
ReduceKernel find_for(Op op) {
  switch (op) {
    case Op::sum:
    case Op::premultiplied_sum: return kernel<Arithmetic<Format, Op::sum>>;
    case Op::product: return kernel<Arithmetic<Format, Op::product>>;
    case Op::average: return kernel<Arithmetic<Format, Op::average>>;
    case Op::min: return kernel<Extreme<decltype(kInfinity), kInfinity, Op::min>>;
    case Op::max: return kernel<Extreme<decltype(kInfinity), kInfinity, Op::max>>;
    default: return nullptr;
  }
}

template <class Format>
void scale_kernel(const std::byte* source, std::byte* destination, std::size_t count,
                  double factor) {
  using Tag = typename Format::Value::Tag;
  typename Format::Value factors;
  for (auto& part : factors.part) part = hn::Set(Tag(), static_cast<hn::TFromD<Tag>>(factor));
  scale<Arithmetic<Format, Op::product>>(source, destination, count, factors);
}

}  // namespace

ReduceKernel find_float_kernel(DataType type, Op op) {
  switch (type) {
    case DataType::float16: return find_for<Float16Format, kFloat16Infinity>(op);
    case DataType::bfloat16: return find_for<BFloat16Format, kBFloat16Infinity>(op);
    case DataType::float32: return find_for<NativeFormat<float>, kFloat32Infinity>(op);
    case DataType::float64: return find_for<NativeFormat<double>, kFloat64Infinity>(op);
    default: return nullptr;
  }
}

ScaleKernel find_float_scale(DataType type) {
  switch (type) {
    case DataType::float16: return scale_kernel<Float16Format>;
    case DataType::bfloat16: return scale_kernel<BFloat16Format>;
    case DataType::float32: return scale_kernel<NativeFormat<float>>;
    case DataType::float64: return scale_kernel<NativeFormat<double>>;
    default: return nullptr;
  }
}

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
