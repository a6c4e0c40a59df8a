#include "engine/executor/copy_tuner.hpp"

#include <algorithm>
#include <bit>

namespace ringfold::detail {
namespace {

// The first calls pay for page faults, and a program that makes no more should pay for no trial.
constexpr std::uint64_t kCallsBeforeTrials = 4;

// Trials come ever more rarely, until the slower ways cost under 1% of the time.
constexpr std::uint64_t kCallsBeforeSecondTrials = 64;
constexpr std::uint64_t kMostCallsBetweenTrials = 512;

// The first call of a trial also pays for what the way before it left in the caches.
constexpr std::uint64_t kCallsInTrial = 2;

// A trial that differs by this much from those before shows that the cores have been moved.
constexpr float kUpheaval = 1.5F;

// While an output lies in the last cache, memcpy gains by not reading the lines that it overwrites.
Copying usual_way(std::size_t bytes, bool reduces) {
  return reduces || bytes >= std::size_t{2} << 20 ? Copying::prefetched : Copying::plain;
}

std::uint64_t calls_since_trials_began(std::uint64_t call) {
  if (call < kCallsBeforeSecondTrials) return call;
  return call % std::min(std::bit_floor(call), kMostCallsBetweenTrials);
}

}  // namespace

CopyTuner::History& CopyTuner::history_of(std::size_t bytes) {
  const std::size_t size_class = std::bit_width(bytes / kSmallestCall) - 1;
  return histories_[std::min(size_class, histories_.size() - 1)];
}

bool CopyTuner::offers(Copying copying, std::size_t bytes) const {
  if (copying == Copying::single_copy) return mode_ != SingleCopy::off;
  return copying != Copying::streamed_slots || (!reduces_ && bytes >= kSmallestUncached);
}

CopyTuner::Choice CopyTuner::choose(std::size_t bytes, std::optional<Copying> favourite) {
  if (mode_ == SingleCopy::on) return {Copying::single_copy};
  const Copying usual = favourite.value_or(usual_way(bytes, reduces_));
  if (bytes < kSmallestCall) return {usual};
  // Most groups never make a large call of most collectives.
  if (histories_.empty()) histories_.resize(kSizeClasses);
  History& history = history_of(bytes);
  const std::uint64_t call = history.calls++;
  if (call < kCallsBeforeTrials) return {usual};

  const std::uint64_t tried = calls_since_trials_began(call - kCallsBeforeTrials) / kCallsInTrial;
  if (tried < kWays && offers(static_cast<Copying>(tried), bytes)) {
    return {static_cast<Copying>(tried), true};
  }

  // Times are noisy, so the usual way is given up only for a clear gain.
  const Way& usual_times = history.ways[static_cast<int>(usual)];
  if (usual_times.count == 0) return {usual};
  float to_beat = usual_times.typical * (usual_times.count > kCallsInTrial ? 0.95F : 0.85F);
  Copying best = usual;
  for (std::size_t way = 0; way < kWays; ++way) {
    const Way& times = history.ways[way];
    if (times.count == 0 || times.typical >= to_beat) continue;
    best = static_cast<Copying>(way);
    to_beat = times.typical;
  }
  return {best};
}

void CopyTuner::record(std::size_t bytes, Copying copying, double seconds) {
  Way& way = history_of(bytes).ways[static_cast<int>(copying)];
  const float time = static_cast<float>(seconds) / static_cast<float>(bytes);
  if (way.count > kCallsInTrial && way.count % kCallsInTrial == kCallsInTrial - 1) {
    const float first = way.times[(way.count - 1) % way.times.size()];
    const float best = std::min(first, time);
    if (best > kUpheaval * way.typical || kUpheaval * best < way.typical) way.times.fill(best);
  }
  way.times[way.count++ % way.times.size()] = time;
  // Below the median, since a disturbance only ever makes a call slower.
  auto sorted = way.times;
  const std::size_t known = std::min<std::size_t>(way.count, sorted.size());
  std::sort(sorted.begin(), sorted.begin() + known);
  way.typical = sorted[known / 3];
}

}  // namespace ringfold::detail
