// The loops that every kernel shares. kernel<R> is the ReduceKernel of a reduction R, which has:
//
//   Tag                    the vector of unsigned lanes in which its elements lie in memory
//   kElementBytes
//   Value                  a partial result for one such vector
//   R(divisor)
//   widen(bits)            memory to Value
//   combine(left, right)
//   finish(value)          Value to memory: divides and rounds
//
// No path depends on an address, and the tail runs the same three functions as the body.

#if defined(RINGFOLD_REDUCE_KERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGFOLD_REDUCE_KERNEL_INL
#undef RINGFOLD_REDUCE_KERNEL_INL
#else
#define RINGFOLD_REDUCE_KERNEL_INL
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "reduce/reduce.hpp"
#include "reduce/targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ringfold::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The members of a reduction that has one element a lane and does not divide.
template <typename VectorTag>
struct ReductionBase {
  using Tag = VectorTag;
  using Bits = hn::Vec<Tag>;
  static constexpr std::size_t kElementBytes = sizeof(hn::TFromD<Tag>);
  // Whether 3, 4 and 8 sources are worth loops of their own, as 2 always are.
  static constexpr bool kCommon = false;
  static constexpr Tag kTag{};
};

template <class R>
constexpr std::size_t kVectorBytes = hn::MaxLanes(R::kTag) * sizeof(hn::TFromD<typename R::Tag>);

// Reads kBytes, at most a vector, into the first lanes. A short read goes straight to a register:
// a vector load from a buffer just filled by narrower stores would stall.
template <class R, std::size_t kBytes>
HWY_INLINE typename R::Bits load(const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<typename R::Tag> lane = 0;
  std::memcpy(&lane, from, kBytes);
  return hn::Set(R::kTag, lane);
#else
  const hn::Repartition<std::uint8_t, typename R::Tag> bytes;
  if constexpr (kBytes == kVectorBytes<R>) {
    return hn::BitCast(R::kTag, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  } else if constexpr (kBytes == 16) {
    return hn::BitCast(R::kTag, hn::LoadDup128(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  } else {
    hwy::UnsignedFromSize<kBytes> word = 0;
    std::memcpy(&word, from, kBytes);
    return hn::BitCast(R::kTag, hn::Set(hn::Repartition<decltype(word), typename R::Tag>(), word));
  }
#endif
}

template <std::size_t kBytes, class Bits>
HWY_INLINE void store(Bits bits, std::byte* to) {
  std::memcpy(to, &bits.raw, kBytes);
}

// The tree over the first min(count, kSpan) sources, without a loop. kSpan is a power of two.
template <std::size_t kSpan, std::size_t kBytes, class R>
HWY_INLINE typename R::Value small_tree(const R& reduction, const std::byte* const* sources,
                                        std::size_t count, std::size_t offset) {
  if constexpr (kSpan == 1) {
    return reduction.widen(load<R, kBytes>(sources[0] + offset));
  } else {
    constexpr std::size_t kHalf = kSpan / 2;
    const auto left = small_tree<kHalf, kBytes>(reduction, sources, count, offset);
    if (count <= kHalf) return left;
    return R::combine(left,
                      small_tree<kHalf, kBytes>(reduction, sources + kHalf, count - kHalf, offset));
  }
}

// The tree over any number of sources, kSpan at a time. Subtrees of equal size merge as carries do
// in a binary counter; those left over at the end merge from the right.
template <std::size_t kSpan, std::size_t kBytes, class R>
HWY_INLINE typename R::Value tree(const R& reduction, const std::byte* const* sources,
                                  std::size_t count, std::size_t offset) {
  typename R::Value waiting[std::numeric_limits<std::size_t>::digits];
  std::size_t depth = 0;
  for (std::size_t leaf = 0;; ++leaf, sources += kSpan, count -= kSpan) {
    auto value = small_tree<kSpan, kBytes>(reduction, sources, count, offset);
    if (count <= kSpan) {
      while (depth > 0) value = R::combine(waiting[--depth], value);
      return value;
    }
    for (std::size_t carries = leaf; carries % 2 == 1; carries /= 2)
      value = R::combine(waiting[--depth], value);
    waiting[depth++] = value;
  }
}

// One job in progress. kSources is the number of sources, or 0 where only the job knows it.
template <class R, std::size_t kSources>
class Pass {
 public:
  // Copies what the loops need: the compiler must assume that any store may change `job`.
  HWY_INLINE explicit Pass(const ReduceJob& job)
      : reduction_(job.divisor),
        sources_(job.sources),
        source_count_(job.source_count),
        destination_(job.destination),
        second_destination_(job.second_destination),
        bytes_(job.count * R::kElementBytes) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i != kSources; ++i) fixed_sources_[i] = job.sources[i];
  }

  // Does all whole vectors, and returns the offset of the rest.
  HWY_INLINE std::size_t body() const {
    const std::size_t end = bytes_ - bytes_ % kVectorBytes<R>;
    for (std::size_t offset = 0; offset != end; offset += kVectorBytes<R>)
      step<kVectorBytes<R>>(offset);
    return end;
  }

  // Does the rest in ever smaller pieces, so that nothing outside the buffers is touched.
  template <std::size_t kBytes = std::min<std::size_t>(kVectorBytes<R> / 2, 16)>
  HWY_INLINE void tail(std::size_t offset) const {
    if constexpr (kBytes >= R::kElementBytes) {
      if constexpr (kBytes == 16) {
        for (; bytes_ - offset >= kBytes; offset += kBytes) step<kBytes>(offset);
      } else if ((bytes_ & kBytes) != 0) {
        step<kBytes>(offset);
        offset += kBytes;
      }
      tail<kBytes / 2>(offset);
    }
  }

 private:
  template <std::size_t kBytes>
  HWY_INLINE void step(std::size_t offset) const {
    const auto bits = reduction_.finish(combine_sources<kBytes>(offset));
    store<kBytes>(bits, destination_ + offset);
    if (second_destination_ != nullptr) store<kBytes>(bits, second_destination_ + offset);
  }

  template <std::size_t kBytes>
  HWY_INLINE typename R::Value combine_sources(std::size_t offset) const {
    if constexpr (kSources != 0) {
      return small_tree<std::bit_ceil(kSources), kBytes>(reduction_, fixed_sources_, kSources,
                                                         offset);
    } else {
      constexpr std::size_t kSpan = kBytes == kVectorBytes<R> && HWY_TARGET != HWY_SCALAR ? 8 : 1;
      return tree<kSpan, kBytes>(reduction_, sources_, source_count_, offset);
    }
  }

  R reduction_;
  const std::byte* const* sources_;
  const std::byte* fixed_sources_[std::max<std::size_t>(kSources, 1)];
  std::size_t source_count_;
  std::byte* destination_;
  std::byte* second_destination_;
  std::size_t bytes_;
};

template <class R>
HWY_INLINE std::size_t any_body(const ReduceJob& job) {
  if constexpr (R::kCommon && HWY_TARGET != HWY_SCALAR) {
    if (job.source_count == 3) return Pass<R, 3>(job).body();
    if (job.source_count == 4) return Pass<R, 4>(job).body();
    if (job.source_count == 8) return Pass<R, 8>(job).body();
  }
  return Pass<R, 0>(job).body();
}

// Out of line, so that two sources do not pay for its stack frame.
template <class R>
HWY_NOINLINE void any_sources(const ReduceJob& job) {
  const std::size_t done = any_body<R>(job);
  Pass<R, 0>(job).tail(done);
}

template <class R>
void kernel(const ReduceJob& job) {
  if (job.source_count != 2) return any_sources<R>(job);
  const Pass<R, 2> pass(job);
  pass.tail(pass.body());
}

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
