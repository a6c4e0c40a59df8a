#pragma once

#include <array>
#include <cstddef>

#include "engine/executor/copy_tuner.hpp"

namespace ringfold::detail {

// Chooses how a rank that only sends fills its slots. Their lines come back from the reader's
// cache, and the wrong way can take five times as long, by the processor and by how far away that
// reader is. No peer has a part in it, so single fills are timed, and a move shows within one call.
class FillTuner {
 public:
  static constexpr std::size_t kBytesBetweenTrials = std::size_t{8} << 20;

  // Plain, prefetched or streamed. If the fill is timed, record() must follow.
  CopyTuner::Choice choose(std::size_t bytes);
  void record(std::size_t bytes, double seconds);

 private:
  Copying fastest() const;

  Copying way_ = Copying::prefetched;
  // The first fills pay for page faults.
  std::size_t bytes_until_trial_ = std::size_t{1} << 20;
  // Seconds a byte, by Copying, of which this trial has the first `tried_`.
  std::array<double, 3> times_{};
  std::size_t tried_ = 0;
  int trials_lost_ = 0;
};

}  // namespace ringfold::detail
