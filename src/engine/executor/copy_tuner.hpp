#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/settings/settings.hpp"

namespace ringfold::detail {

// How a call's bytes get to and from local peers. It never changes a result.
enum class Copying : std::uint8_t {
  // Through shared slots, by memcpy.
  plain,
  // The same by loops that prefetch, and that refill a slot as they read it.
  prefetched,
  // As that, but what this rank will not read soon is written past the caches.
  streamed,
  // Peers read straight from the caller's buffers.
  single_copy,
  // As streamed, and slots too are written past the caches. For uncached calls that only copy.
  streamed_slots,
};

// Chooses among them for large calls. Which is fastest depends on the processor, and on whether the
// cores share a cache, which changes as a scheduler or hypervisor moves them. So all are timed now
// and then. The trials follow the count of calls, so all ranks hold them together. A rank that only
// sends leaves the way into its slots to the FillTuner.
class CopyTuner {
 public:
  static constexpr std::size_t kSmallestCall = std::size_t{128} << 10;
  // A smaller result may still be in a cache when the program reads it, a gain that no trial sees.
  static constexpr std::size_t kSmallestUncached = std::size_t{8} << 20;

  struct Choice {
    Copying copying = Copying::plain;
    // The call is a trial, and record() wants its time.
    bool timed = false;
  };

  CopyTuner(SingleCopy mode, bool reduces) : mode_(mode), reduces_(reduces) {}

  // `favourite` replaces the way that is used until another has proved faster.
  Choice choose(std::size_t bytes, std::optional<Copying> favourite = {});
  void record(std::size_t bytes, Copying copying, double seconds);

 private:
  static constexpr std::size_t kSizeClasses = 10;
  static constexpr std::size_t kWays = 5;

  struct Way {
    // Seconds a byte, in the latest of `count` calls.
    std::array<float, 8> times{};
    std::uint64_t count = 0;
    float typical = 0;
  };

  struct History {
    std::uint64_t calls = 0;
    // By Copying.
    std::array<Way, kWays> ways{};
  };

  History& history_of(std::size_t bytes);
  bool offers(Copying copying, std::size_t bytes) const;

  SingleCopy mode_;
  bool reduces_;
  // By powers of two; larger calls behave like the last.
  std::vector<History> histories_;
};

}  // namespace ringfold::detail
