// The loop of `ringfold train`.
#pragma once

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
  // Whether this rank prints the epochs and the progress.
  bool prints = false;
};

// Collective. All ranks get the same totals.
TrainResult run_training(Replica& replica, const Workload& work, const TrainPlan& plan);

// Throws a Failure if a rank sent more than its due.
void require_within_bound(const train::Traffic& traffic);

}  // namespace ringfold::cli
