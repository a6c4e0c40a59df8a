// Copies that beat memcpy on some machines, once the memory is in no near cache.

#include "reduce/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/copy_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "reduce/kernel_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfold::detail::HWY_NAMESPACE {
namespace {

struct Bytes : ReductionBase<hn::ScalableTag<std::uint8_t>> {
  using Value = Bits;
  static constexpr bool kCommon = true;

  explicit Bytes(std::size_t /*divisor*/) {}
  static HWY_INLINE Value widen(Bits bits) { return bits; }
  static HWY_INLINE Bits finish(Value value) { return value; }
};

}  // namespace

void copy_ahead(const ReduceJob& job) {
  std::size_t done = 0;
  if constexpr (kTuned<Bytes>) {
    run_body<Bytes, 1>(job);
    done = job.count - job.count % kStride<Bytes>;
  }
  const auto finish = [&](std::byte* to, const std::byte* from) {
    if (to != nullptr && to != from) std::memcpy(to + done, from + done, job.count - done);
  };
  finish(job.destination, job.sources[0]);
  finish(job.second_destination, job.second_source ? job.second_source : job.sources[0]);
}

void stream(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
  if constexpr (kTuned<Bytes>) {
    // Only whole lines pass the caches by.
    done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % kLineBytes);
    std::memcpy(to, from, done);
    for (; bytes - done >= kVectorBytes<Bytes>; done += kVectorBytes<Bytes>) {
      hn::Stream(load<Bytes, kVectorBytes<Bytes>>(from + done), Bytes::kTag,
                 reinterpret_cast<std::uint8_t*>(to + done));
    }
    // Such stores could otherwise come after the one that announces them.
    hwy::FlushStream();
  }
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace ringfold::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
