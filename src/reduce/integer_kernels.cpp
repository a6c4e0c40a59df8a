// Integer and bool reductions. Signed types use the unsigned kernels wherever the bits are the
// same.

#include <type_traits>

#include "reduce/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/integer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "reduce/kernel_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfold::detail::HWY_NAMESPACE {
namespace {

template <typename T, Op kOp>
struct Integer : ReductionBase<hn::ScalableTag<std::make_unsigned_t<T>>> {
  using Bits = typename Integer::ReductionBase::Bits;
  using Value = hn::Vec<hn::ScalableTag<T>>;

  static constexpr bool kCommon = kOp == Op::sum && sizeof(T) >= 4;

  explicit Integer(std::size_t /*divisor*/) {}
  static HWY_INLINE Value widen(Bits bits) { return hn::BitCast(hn::ScalableTag<T>(), bits); }
  static HWY_INLINE Bits finish(Value value) { return hn::BitCast(Integer::kTag, value); }

  static HWY_INLINE Value combine(Value left, Value right) {
    if constexpr (kOp == Op::sum) return hn::Add(left, right);
    if constexpr (kOp == Op::product) return hn::Mul(left, right);
    if constexpr (kOp == Op::min) return hn::Min(left, right);
    if constexpr (kOp == Op::max) return hn::Max(left, right);
    if constexpr (kOp == Op::bit_and) return hn::And(left, right);
    if constexpr (kOp == Op::bit_or) return hn::Or(left, right);
    if constexpr (kOp == Op::bit_xor) return hn::Xor(left, right);
  }
};

// x86 cannot multiply bytes, so each 16-bit lane does two.
struct ByteProduct : Integer<std::uint16_t, Op::product> {
  static constexpr std::size_t kElementBytes = 1;
  using Integer::Integer;

  static HWY_INLINE Value combine(Value left, Value right) {
    const Value low_byte = hn::Set(kTag, 0xff);
    return hn::Or(hn::And(hn::Mul(left, right), low_byte),
                  hn::Mul(hn::ShiftRight<8>(left), hn::AndNot(low_byte, right)));
  }
};

template <typename Unsigned>
using Product =
    std::conditional_t<sizeof(Unsigned) == 1, ByteProduct, Integer<Unsigned, Op::product>>;

// A bitwise operation on bytes that are first made 0 or 1.
template <Op kOp>
struct Logical : Integer<std::uint8_t, kOp> {
  using Bits = typename Logical::Integer::Bits;
  using Logical::Integer::Integer;

  static HWY_INLINE Bits widen(Bits bits) { return hn::Min(bits, hn::Set(Logical::kTag, 1)); }
};

// Divides magnitudes, because the divisor may fit neither T nor int64_t.
template <typename T>
HWY_NOINLINE void divide_towards_zero(std::make_unsigned_t<T>* lanes, std::size_t count,
                                      std::size_t divisor) {
  using Unsigned = std::make_unsigned_t<T>;
  using Word = std::common_type_t<Unsigned, std::uint32_t>;
  if (divisor > std::numeric_limits<Unsigned>::max()) {
    std::fill_n(lanes, count, 0);
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    // All ones for a negative lane, so that (x ^ sign) - sign negates it without a branch.
    const Word sign = std::is_signed_v<T> ? 0 - (Word{lanes[i]} >> (8 * sizeof(T) - 1)) : 0;
    const Word magnitude = static_cast<Unsigned>((lanes[i] ^ sign) - sign);
    lanes[i] = static_cast<Unsigned>(((magnitude / static_cast<Word>(divisor)) ^ sign) - sign);
  }
}

template <typename T>
class TruncatedAverage : public Integer<std::make_unsigned_t<T>, Op::sum> {
  using Sum = Integer<std::make_unsigned_t<T>, Op::sum>;

 public:
  static constexpr bool kCommon = false;

  explicit TruncatedAverage(std::size_t divisor) : Sum(divisor), divisor_(divisor) {}

  HWY_INLINE typename Sum::Bits finish(typename Sum::Value sum) const {
    HWY_ALIGN std::make_unsigned_t<T> lanes[hn::MaxLanes(Sum::kTag)];
    hn::Store(sum, Sum::kTag, lanes);
    divide_towards_zero<T>(lanes, std::size(lanes), divisor_);
    return hn::Load(Sum::kTag, lanes);
  }

 private:
  std::size_t divisor_;
};

// The bitwise operations see only bytes, so one kernel serves every type.
template <typename T, Op kOp>
void bytewise_kernel(const ReduceJob& job) {
  ReduceJob bytes = job;
  bytes.count *= sizeof(T);
  kernel<Integer<std::uint8_t, kOp>>(bytes);
}

template <typename T>
ReduceKernel find_for(Op op) {
  using Unsigned = std::make_unsigned_t<T>;
  switch (op) {
    case Op::sum:
    case Op::premultiplied_sum: return kernel<Integer<Unsigned, Op::sum>>;
    case Op::product: return kernel<Product<Unsigned>>;
    case Op::min: return kernel<Integer<T, Op::min>>;
    case Op::max: return kernel<Integer<T, Op::max>>;
    case Op::bit_and: return bytewise_kernel<Unsigned, Op::bit_and>;
    case Op::bit_or: return bytewise_kernel<Unsigned, Op::bit_or>;
    case Op::bit_xor: return bytewise_kernel<Unsigned, Op::bit_xor>;
    case Op::truncated_average: return kernel<TruncatedAverage<T>>;
    default: return nullptr;
  }
}

ReduceKernel find_for_bool(Op op) {
  switch (op) {
    case Op::sum:
    case Op::max:
    case Op::bit_or: return kernel<Logical<Op::bit_or>>;
    case Op::product:
    case Op::min:
    case Op::bit_and: return kernel<Logical<Op::bit_and>>;
    case Op::bit_xor: return kernel<Logical<Op::bit_xor>>;
    default: return nullptr;
  }
}

template <typename Unsigned>
void scale_kernel(const std::byte* source, std::byte* destination, std::size_t count,
                  double factor) {
  using R = Product<Unsigned>;
  const auto wrapped = static_cast<Unsigned>(static_cast<std::int64_t>(factor));
  // A lane of ByteProduct holds two elements.
  const auto lane =
      static_cast<hn::TFromD<typename R::Tag>>(sizeof(Unsigned) == 1 ? wrapped * 0x101 : wrapped);
  scale<R>(source, destination, count, hn::Set(R::kTag, lane));
}

}  // namespace

ReduceKernel find_integer_kernel(DataType type, Op op) {
  switch (type) {
    case DataType::int8: return find_for<std::int8_t>(op);
    case DataType::uint8: return find_for<std::uint8_t>(op);
    case DataType::int16: return find_for<std::int16_t>(op);
    case DataType::uint16: return find_for<std::uint16_t>(op);
    case DataType::int32: return find_for<std::int32_t>(op);
    case DataType::uint32: return find_for<std::uint32_t>(op);
    case DataType::int64: return find_for<std::int64_t>(op);
    case DataType::uint64: return find_for<std::uint64_t>(op);
    case DataType::boolean: return find_for_bool(op);
    default: return nullptr;
  }
}

ScaleKernel find_integer_scale(DataType type) {
  if (!supports(type, Op::premultiplied_sum)) return nullptr;
  switch (size_of(type)) {
    case 1: return scale_kernel<std::uint8_t>;
    case 2: return scale_kernel<std::uint16_t>;
    case 4: return scale_kernel<std::uint32_t>;
    default: return scale_kernel<std::uint64_t>;
  }
}

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
