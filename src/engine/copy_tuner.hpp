#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "engine/settings.hpp"

namespace ringfold::detail {

// Decides whether local peers read a large call's blocks straight from the caller's buffers or get
// them through shared slots. Which is faster depends on whether the cores share a cache, and that
// changes as a scheduler or hypervisor moves them, so both ways are timed now and then. The trials
// follow the count of calls, so all ranks hold them together. The choice never changes a result.
class CopyTuner {
 public:
  static constexpr std::size_t kSmallestCall = std::size_t{128} << 10;

  struct Choice {
    bool single_copy = false;
    // The call is a trial, and record() wants its time.
    bool timed = false;
  };

  explicit CopyTuner(SingleCopy mode) : mode_(mode) {}

  Choice choose(std::size_t bytes) {
    if (mode_ == SingleCopy::automatic && bytes >= kSmallestCall) return choose_by_trial(bytes);
    return {.single_copy = mode_ == SingleCopy::on};
  }

  void record(std::size_t bytes, bool single_copy, double seconds);

 private:
  struct History {
    std::uint64_t calls = 0;
    // Seconds a byte in the last two trials, staged and then by single copy; 0 for none.
    std::array<std::array<float, 2>, 2> trials{};
  };

  Choice choose_by_trial(std::size_t bytes);
  History& history_of(std::size_t bytes);

  SingleCopy mode_;
  // By powers of two; larger calls behave like the last.
  std::array<History, 10> histories_{};
};

}  // namespace ringfold::detail
