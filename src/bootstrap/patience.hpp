// How start-up waits: when it gives up, when it looks again, and when it tells the user.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.hpp"

namespace ringfold::detail {

// How long a process that is alive may take to answer.
inline constexpr std::chrono::milliseconds kAnswerTime{2000};

inline double in_seconds(Clock::duration time) {
  return static_cast<double>(std::chrono::round<std::chrono::milliseconds>(time).count()) / 1000;
}

// One wait, which starts now.
class Patience {
 public:
  explicit Patience(std::chrono::milliseconds timeout)
      : deadline_(deadline_after(timeout, start_)) {}

  Deadline deadline() const { return deadline_; }
  bool expired() const { return Clock::now() >= deadline_; }
  double seconds_waited() const { return in_seconds(Clock::now() - start_); }

  // Sleeps before another look. Polling adds a small fraction to the wait, however long that is.
  void pause() const {
    std::this_thread::sleep_for(
        std::clamp<Clock::duration>((Clock::now() - start_) / 8, kShortestPause, kLongestPause));
  }

  Deadline next_warning() const { return start_ + warn_after_; }

  // True once for each warning.
  bool warning_due() {
    if (Clock::now() < next_warning()) return false;
    const Clock::duration waited = Clock::now() - start_;
    warn_after_ = waited + std::min<Clock::duration>(2 * waited, kLongestSilence);
    return true;
  }

 private:
  static constexpr std::chrono::microseconds kShortestPause{100};
  static constexpr std::chrono::milliseconds kLongestPause{100};
  static constexpr std::chrono::minutes kLongestSilence{5};

  Clock::time_point start_ = Clock::now();
  Deadline deadline_;
  Clock::duration warn_after_ = std::chrono::seconds(10);
};

}  // namespace ringfold::detail
