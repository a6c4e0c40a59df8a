// The loops that every kernel shares. kernel<R> is the ReduceKernel of a reduction R, which has:
//
//   Tag                    the vector of unsigned lanes in which its elements lie in memory
//   kElementBytes
//   Value                  a partial result for one such vector
//   kCommon                see ReductionBase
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

#include "base/cache.hpp"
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
  // Common reductions get more code: unrolled loops for 2, 3, 4 and 8 sources, and quicker tails.
  static constexpr bool kCommon = false;
  static constexpr Tag kTag{};
};

template <class R>
constexpr std::size_t kVectorBytes = hn::MaxLanes(R::kTag) * sizeof(hn::TFromD<typename R::Tag>);

// The sets that only old processors use stay small, to keep the build short.
template <class R>
constexpr bool kTuned = (R::kCommon && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_SSE4);

inline constexpr std::size_t kLineBytes = 64;

// The body does a multiple of this, and the tail the rest.
template <class R>
constexpr std::size_t kStride = kTuned<R> ? kLineBytes : kVectorBytes<R>;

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

template <std::size_t kBytes>
HWY_INLINE void fetch(const std::byte* lines) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i != kBytes; i += kLineBytes) __builtin_prefetch(lines + i);
}

template <std::size_t kBytes>
HWY_INLINE void claim(const std::byte* lines) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i != kBytes; i += kLineBytes) claim_line(lines + i);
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
        claimed_(job.second_destination ? job.second_destination : job.claimed),
        refill_(!job.second_destination ? nullptr
                : job.second_source     ? job.second_source
                                        : job.destination),
        bytes_(job.count * R::kElementBytes) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i != kSources; ++i) fixed_sources_[i] = job.sources[i];
  }

  HWY_INLINE void body() const {
    const std::size_t end = body_bytes();
    // A source is usually in another core's cache, and a short job is over before the hardware
    // has begun to prefetch.
    if (source_count() <= kMostPrefetchedSources) {
      for (std::size_t offset = 0; offset < std::min(end, kPrefetchBytes); offset += kLineBytes)
        prefetch<kLineBytes>(offset);
    }
    std::size_t offset = 0;
    // Never beyond the end, where a peer may be writing. Eight sources have no time to spare.
    if constexpr (kTuned<R> && kSources != 0 && kSources < 8) {
      for (; offset + kPrefetchBytes + kBatchBytes <= end; offset += kBatchBytes) {
        prefetch<kBatchBytes>(offset + kPrefetchBytes);
        // It is the caller's own, and what follows it is usually next.
        if (refill_ != nullptr && refill_ != destination_)
          fetch<kBatchBytes>(refill_ + offset + kPrefetchBytes);
        if (kSources == 2 && refill_ == destination_) {
          step_to_both(offset);
        } else {
          step<kVectorBytes<R>, kBatchBytes>(offset);
        }
      }
    }
    for (; offset != end; offset += kVectorBytes<R>) step<kVectorBytes<R>>(offset);
  }

  // Does the rest in ever smaller pieces, so that nothing outside the buffers is touched.
  HWY_INLINE void tail() const {
    constexpr std::size_t kWidest =
        std::min<std::size_t>({kStride<R> / 2, kVectorBytes<R>, kTuned<R> ? 16 : 8});
    if constexpr (kWidest >= R::kElementBytes) {
      std::size_t offset = body_bytes();
      for (; bytes_ - offset >= kWidest; offset += kWidest) step<kWidest>(offset);
      pieces<kWidest / 2>(offset);
    }
  }

 private:
  static constexpr std::size_t kPrefetchBytes = 1024;
  // A slow loop has fewer lines on their way, so its branches are shared by several.
  static constexpr std::size_t kBatchBytes = (kSources <= 2 ? 4 : 1) * kLineBytes;
  static constexpr std::size_t kMostPrefetchedSources = 16;

  HWY_INLINE std::size_t source_count() const { return kSources != 0 ? kSources : source_count_; }
  HWY_INLINE std::size_t body_bytes() const { return bytes_ - bytes_ % kStride<R>; }

  // Asking twice for a line that is on its way costs a tenth of the speed.
  template <std::size_t kBytes>
  HWY_INLINE void prefetch(std::size_t offset) const {
    if (claimed_ != nullptr) claim<kBytes>(claimed_ + offset);
    if (destination_ != claimed_) claim<kBytes>(destination_ + offset);
    if constexpr (kSources != 0) {
#pragma GCC unroll 8
      for (const std::byte* source : fixed_sources_)
        if (source != claimed_ && source != destination_) fetch<kBytes>(source + offset);
    } else {
      for (std::size_t i = 0; i != source_count_; ++i) fetch<kBytes>(sources_[i] + offset);
    }
  }

  template <std::size_t kBytes>
  HWY_INLINE void pieces(std::size_t offset) const {
    if constexpr (kBytes >= R::kElementBytes) {
      if ((bytes_ & kBytes) != 0) step<kBytes>(offset);
      pieces<kBytes / 2>(offset + (bytes_ & kBytes));
    }
  }

  template <std::size_t kBytes, std::size_t kAllBytes = kBytes>
  HWY_INLINE void step(std::size_t offset) const {
#pragma GCC unroll 8
    for (std::size_t i = 0; i != kAllBytes; i += kBytes)
      store<kBytes>(reduction_.finish(combine_sources<kBytes>(offset + i)),
                    destination_ + offset + i);
    if (refill_ == nullptr) return;
#pragma GCC unroll 8
    for (std::size_t i = 0; i != kAllBytes; i += kBytes)
      store<kBytes>(load<R, kBytes>(refill_ + offset + i), claimed_ + offset + i);
  }

  // As step(), without reading the result back. Only the commonest job is worth the code.
  HWY_INLINE void step_to_both(std::size_t offset) const {
#pragma GCC unroll 8
    for (std::size_t i = 0; i != kBatchBytes; i += kVectorBytes<R>) {
      const auto bits = reduction_.finish(combine_sources<kVectorBytes<R>>(offset + i));
      store<kVectorBytes<R>>(bits, destination_ + offset + i);
      store<kVectorBytes<R>>(bits, claimed_ + offset + i);
    }
  }

  template <std::size_t kBytes>
  HWY_INLINE typename R::Value combine_sources(std::size_t offset) const {
    if constexpr (kSources != 0) {
      return small_tree<std::bit_ceil(kSources), kBytes>(reduction_, fixed_sources_, kSources,
                                                         offset);
    } else {
      constexpr std::size_t kSpan = kTuned<R>                                               ? 8
                                    : kBytes == kVectorBytes<R> && HWY_TARGET != HWY_SCALAR ? 4
                                                                                            : 1;
      return tree<kSpan, kBytes>(reduction_, sources_, source_count_, offset);
    }
  }

  R reduction_;
  const std::byte* const* sources_;
  const std::byte* fixed_sources_[std::max<std::size_t>(kSources, 1)];
  std::size_t source_count_;
  std::byte* destination_;
  std::byte* claimed_;
  // What is copied there, if anything.
  const std::byte* refill_;
  std::size_t bytes_;
};

// The parts are out of line, so that a short job does not pay for their stack frames.
template <class R, std::size_t kSources>
HWY_NOINLINE void run_body(const ReduceJob& job) {
  Pass<R, kSources>(job).body();
}

template <class R>
HWY_NOINLINE void run_tail(const ReduceJob& job) {
  Pass<R, 0>(job).tail();
}

template <class R>
HWY_INLINE ReduceKernel body_for(std::size_t source_count) {
  if constexpr (HWY_TARGET != HWY_SCALAR) {
    if (source_count == 2) return run_body<R, 2>;
  }
  if constexpr (kTuned<R>) {
    if (source_count == 3) return run_body<R, 3>;
    if (source_count == 4) return run_body<R, 4>;
    if (source_count == 8) return run_body<R, 8>;
  }
  return run_body<R, 0>;
}

template <class R>
HWY_NOINLINE void run_both(const ReduceJob& job) {
  const std::size_t bytes = job.count * R::kElementBytes;
  if (bytes < kStride<R>) return run_tail<R>(job);
  body_for<R>(job.source_count)(job);
  if (bytes % kStride<R> != 0) run_tail<R>(job);
}

template <class R>
void kernel(const ReduceJob& job) {
  if constexpr (kTuned<R>) {
    if (job.source_count == 2 && job.count < kStride<R> / R::kElementBytes) [[likely]]
      return Pass<R, 2>(job).tail();
  }
  run_both<R>(job);
}

// The loop of a ScaleKernel. R is a product, and `factor` fills every lane.
template <class R>
HWY_INLINE void scale(const std::byte* source, std::byte* destination, std::size_t count,
                      typename R::Value factor) {
  constexpr std::size_t kBytes = kVectorBytes<R>;
  const R product(1);
  const std::size_t bytes = count * R::kElementBytes;
  const std::size_t body_bytes = bytes - bytes % kBytes;
  for (std::size_t offset = 0; offset != body_bytes; offset += kBytes) {
    const auto value = R::widen(load<R, kBytes>(source + offset));
    store<kBytes>(product.finish(R::combine(value, factor)), destination + offset);
  }
  if (bytes == body_bytes) return;
  std::byte rest[kBytes] = {};
  std::memcpy(rest, source + body_bytes, bytes - body_bytes);
  store<kBytes>(product.finish(R::combine(R::widen(load<R, kBytes>(rest)), factor)), rest);
  std::memcpy(destination + body_bytes, rest, bytes - body_bytes);
}

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
