// The loop of `ringfold train`.
#pragma once

#include <functional>
#include <limits>

#include "train/learner.hpp"
#include "train/results.hpp"

namespace ringfold::cli {

struct TrainPlan {
  // The run ends with this epoch, counted from the very start, or after this many steps of its own.
  std::uint64_t epochs = 10;
  std::uint64_t steps = std::numeric_limits<std::uint64_t>::max();
  std::optional<std::string> checkpoint;
  std::optional<std::string> resume;
  // Whether to start afresh if there is no such file.
  bool resumes_if_saved = false;
  // If not 0, the run goes on without ranks that fail, while this many are left.
  int min_ranks = 0;
  // That of ShrinkOptions.
  bool allow_minority = false;
  // Whether the group's first rank, whichever that is by then, prints the epochs and the progress.
  bool prints = false;
  // Called on that rank.
  std::function<void(const TrainResult&)> report;
};

// Collective. After the report, it throws a Failure if training diverged or a rank sent more than
// its due.
void run_training(Learner& learner, const Workload& work, const TrainPlan& plan);

}  // namespace ringfold::cli
