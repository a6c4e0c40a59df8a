// The loop of `ringfold train`.
#pragma once

#include <functional>
#include <limits>

#include "train/replica.hpp"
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
  // Whether this rank prints the epochs and the progress.
  bool prints = false;
  std::function<void(const TrainResult&)> report;
};

// Collective. All ranks report the same totals, and then throw a Failure if one sent more than its
// due.
void run_training(Replica& replica, const Workload& work, const TrainPlan& plan);

}  // namespace ringfold::cli
