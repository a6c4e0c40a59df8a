#include "engine/copy_tuner.hpp"

#include <algorithm>
#include <bit>

namespace ringfold::detail {
namespace {

// Trials of the slower way then cost under 1% of the time.
constexpr std::uint32_t kCallsBetweenTrials = 256;

// A disturbance only ever makes a trial slower.
float best_of(const std::array<float, 2>& trials) {
  return trials[1] == 0 ? trials[0] : std::min(trials[0], trials[1]);
}

}  // namespace

CopyTuner::History& CopyTuner::history_of(std::size_t bytes) {
  const std::size_t size_class = std::bit_width(bytes / kSmallestCall) - 1;
  return histories_[std::min(size_class, histories_.size() - 1)];
}

CopyTuner::Choice CopyTuner::choose_by_trial(std::size_t bytes) {
  History& history = history_of(bytes);
  // The very first call is no trial, since it pays for page faults.
  const std::uint32_t phase = history.calls++ % kCallsBetweenTrials;
  if (phase == 1 || phase == 2) return {.single_copy = phase == 2, .timed = true};
  const float staged = best_of(history.trials[0]);
  const float direct = best_of(history.trials[1]);
  return {.single_copy = direct != 0 && direct < 0.9F * staged};
}

void CopyTuner::record(std::size_t bytes, bool single_copy, double seconds) {
  std::array<float, 2>& trials = history_of(bytes).trials[single_copy ? 1 : 0];
  trials = {static_cast<float>(seconds / static_cast<double>(bytes)), trials[0]};
}

}  // namespace ringfold::detail
