#include "engine/executor/fill_tuner.hpp"

#include <algorithm>

namespace ringfold::detail {
namespace {

// A shorter fill is mostly the cost of starting and ending it.
constexpr std::size_t kSmallestTimedFill = std::size_t{16} << 10;

// The reader must fetch a streamed slot from memory, which the sender's time does not show. Between
// Zen 3's far cores, where streaming wins, that time is at times only just under half of memcpy's.
constexpr double kStreamingHandicap = 1.5;

// Times are noisy, and an interrupt can spoil any one. So a way is given up only for a clear gain
// in several trials running.
constexpr double kClearGain = 0.85;
constexpr int kTrialsToChange = 3;

}  // namespace

CopyTuner::Choice FillTuner::choose(std::size_t bytes) {
  if (bytes < kSmallestTimedFill) return {way_};
  if (bytes_until_trial_ == 0) return {static_cast<Copying>(tried_), true};
  bytes_until_trial_ -= std::min(bytes, bytes_until_trial_);
  return {way_};
}

Copying FillTuner::fastest() const {
  const auto* const best = std::ranges::min_element(times_);
  if (*best >= kClearGain * times_[static_cast<int>(way_)]) return way_;
  return static_cast<Copying>(best - times_.data());
}

void FillTuner::record(std::size_t bytes, double seconds) {
  const bool streamed = static_cast<Copying>(tried_) == Copying::streamed;
  times_[tried_] = (streamed ? kStreamingHandicap : 1) * seconds / static_cast<double>(bytes);
  tried_ = (tried_ + 1) % times_.size();
  if (tried_ != 0) return;

  const Copying winner = fastest();
  // The next trial follows at once.
  if (winner != way_ && ++trials_lost_ < kTrialsToChange) return;
  way_ = winner;
  trials_lost_ = 0;
  bytes_until_trial_ = kBytesBetweenTrials;
}

}  // namespace ringfold::detail
