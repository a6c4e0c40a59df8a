// How each floating-point format gets from memory to the type it is computed in, and back.
// narrow() rounds to nearest even. It also sets every bit of a NaN, because the payload that
// hardware picks depends on the processor and on the order in which the compiler put two operands.

#if defined(RINGFOLD_REDUCE_FLOAT_FORMATS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGFOLD_REDUCE_FLOAT_FORMATS_INL
#undef RINGFOLD_REDUCE_FLOAT_FORMATS_INL
#else
#define RINGFOLD_REDUCE_FLOAT_FORMATS_INL
#endif

#include "reduce/kernel_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfold::detail::HWY_NAMESPACE {

// The floating-point vectors that one vector in memory widens to.
template <typename T, std::size_t kCount>
struct Widened {
  using Tag = hn::ScalableTag<T>;
  static constexpr std::size_t kParts = kCount;

  // GCC compiles an implicit constructor for the wrong instruction set, and then cannot inline.
  HWY_INLINE Widened() {}
  HWY_INLINE Widened(hn::Vec<Tag> only) : part{only} {}
  HWY_INLINE Widened(hn::Vec<Tag> even, hn::Vec<Tag> odd) : part{even, odd} {}

  hn::Vec<Tag> part[kCount];
};

template <class Vector>
HWY_INLINE Vector fill_nans(Vector numbers) {
  return hn::Or(numbers, hn::VecFromMask(hn::DFromV<Vector>(), hn::IsNaN(numbers)));
}

// The same for the bits of any format, given those of its infinity.
template <class Bits>
HWY_INLINE Bits nan_lanes(Bits bits, hn::TFromV<Bits> infinity) {
  const hn::RebindToSigned<hn::DFromV<Bits>> tag;
  using Signed = hn::TFromD<decltype(tag)>;
  const auto magnitude = hn::And(hn::BitCast(tag, bits), hn::Set(tag, hwy::LimitsMax<Signed>()));
  const auto is_nan = hn::Gt(magnitude, hn::Set(tag, static_cast<Signed>(infinity)));
  return hn::BitCast(hn::DFromV<Bits>(), hn::VecFromMask(tag, is_nan));
}

template <typename T>
struct NativeFormat : ReductionBase<hn::ScalableTag<hwy::MakeUnsigned<T>>> {
  using Bits = typename NativeFormat::ReductionBase::Bits;
  using Value = Widened<T, 1>;

  static HWY_INLINE Value widen(Bits bits) { return {hn::BitCast(hn::ScalableTag<T>(), bits)}; }
  static HWY_INLINE Bits narrow(Value value) {
    return hn::BitCast(NativeFormat::kTag, fill_nans(value.part[0]));
  }
};

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<std::int32_t> kInts;
inline constexpr std::uint16_t kFloat16Infinity = 0x7c00;
inline constexpr std::uint16_t kBFloat16Infinity = 0x7f80;
inline constexpr std::uint32_t kFloat32Infinity = 0x7f800000;
inline constexpr std::uint64_t kFloat64Infinity = 0x7ff0000000000000;

// Drops the low kCount bits, rounding to nearest even.
template <int kCount, class Vector>
HWY_INLINE Vector round_off(Vector bits) {
  const hn::DFromV<Vector> tag;
  const auto odd = hn::And(hn::ShiftRight<kCount>(bits), hn::Set(tag, 1));
  return hn::ShiftRight<kCount>(hn::Add(hn::Add(bits, odd), hn::Set(tag, (1 << (kCount - 1)) - 1)));
}

struct Float16Format : ReductionBase<hn::Rebind<std::uint16_t, hn::ScalableTag<float>>> {
  using Value = Widened<float, 1>;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || \
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR)
  static constexpr hn::Rebind<hwy::float16_t, Tag> kHalves{};

  static HWY_INLINE Value widen(Bits bits) {
    return {hn::PromoteTo(kFloats, hn::BitCast(kHalves, bits))};
  }
  static HWY_INLINE Bits narrow(Value value) {
    return hn::BitCast(kTag, hn::DemoteTo(kHalves, fill_nans(value.part[0])));
  }
#else
  // Highway's own fallback truncates, and knows neither infinity nor NaN.
  static constexpr int kExtraBits = 23 - 10;
  static constexpr int kExtraBias = (127 - 15) << 23;

  static HWY_INLINE Value widen(Bits bits) {
    const auto wide = hn::PromoteTo(kInts, bits);
    const auto magnitude = hn::And(wide, hn::Set(kInts, 0x7fff));
    const auto sign = hn::ShiftLeft<16>(hn::Xor(wide, magnitude));
    // Correcting the bias by multiplication also normalises a denormal.
    const auto finite = hn::Mul(hn::BitCast(kFloats, hn::ShiftLeft<kExtraBits>(magnitude)),
                                hn::Set(kFloats, 0x1p112F));
    const auto special = hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(kInts, kFloat16Infinity - 1)),
                                            hn::Set(kInts, kFloat32Infinity));
    return {hn::Or(finite, hn::BitCast(kFloats, hn::Or(sign, special)))};
  }

  static HWY_INLINE Bits narrow(Value value) {
    const auto bits = hn::BitCast(kInts, value.part[0]);
    const auto magnitude = hn::And(bits, hn::Set(kInts, 0x7fffffff));
    const auto normal =
        hn::Min(round_off<kExtraBits>(hn::Sub(magnitude, hn::Set(kInts, kExtraBias))),
                hn::Set(kInts, kFloat16Infinity));
    // Floats just above 0.5 are as far apart as float16's denormals, so this addition rounds.
    const auto half = hn::Set(kFloats, 0.5F);
    const auto denormal =
        hn::Sub(hn::BitCast(kInts, hn::Add(hn::BitCast(kFloats, magnitude), half)),
                hn::BitCast(kInts, half));
    const auto is_denormal = hn::Lt(magnitude, hn::BitCast(kInts, hn::Set(kFloats, 0x1p-14F)));
    const auto sign = hn::And(hn::ShiftRight<16>(bits), hn::Set(kInts, 0x8000));
    const auto nans =
        hn::IfThenElseZero(hn::RebindMask(kInts, hn::IsNaN(value.part[0])), hn::Set(kInts, 0xffff));
    return hn::DemoteTo(kTag, hn::Or3(hn::IfThenElse(is_denormal, denormal, normal), sign, nans));
  }
#endif
};

#if HWY_TARGET == HWY_SCALAR
struct BFloat16Format : ReductionBase<hn::ScalableTag<std::uint16_t>> {
  using Value = Widened<float, 1>;
  static constexpr hn::ScalableTag<std::uint32_t> kWords{};

  static HWY_INLINE Value widen(Bits bits) {
    return {hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, bits)))};
  }
  static HWY_INLINE Bits narrow(Value value) {
    const auto bits = hn::BitCast(kWords, value.part[0]);
    return hn::TruncateTo(kTag, hn::Or(round_off<16>(bits), nan_lanes(bits, kFloat32Infinity)));
  }
};
#else
// Even and odd elements widen where they lie, so nothing crosses a 32-bit lane.
struct BFloat16Format : ReductionBase<hn::ScalableTag<std::uint16_t>> {
  using Value = Widened<float, 2>;
  static constexpr hn::ScalableTag<std::uint32_t> kWords{};

  static HWY_INLINE Value widen(Bits bits) {
    const auto pairs = hn::BitCast(kWords, bits);
    return {hn::BitCast(kFloats, hn::ShiftLeft<16>(pairs)),
            hn::BitCast(kFloats, hn::And(pairs, hn::Set(kWords, 0xffff0000)))};
  }

  // Gathers the halves of both parts first, to round them all at once.
  static HWY_INLINE Bits narrow(Value value) {
    const auto even = hn::BitCast(kWords, value.part[0]);
    const auto odd = hn::BitCast(kWords, value.part[1]);
    const Bits kept =
        hn::OddEven(hn::BitCast(kTag, odd), hn::BitCast(kTag, hn::ShiftRight<16>(even)));
    const Bits dropped =
        hn::OddEven(hn::BitCast(kTag, hn::ShiftLeft<16>(odd)), hn::BitCast(kTag, even));
    // Taking 1 off where `kept` is even puts a tie just below one half.
    const Bits carry =
        hn::ShiftRight<15>(hn::SaturatedSub(dropped, hn::AndNot(kept, hn::Set(kTag, 1))));
    return hn::Or(hn::Add(kept, carry), nan_lanes(kept, kBFloat16Infinity));
  }
};
#endif

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
