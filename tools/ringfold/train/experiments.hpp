// The experiments of `ringfold scale`. Each is collective, and only rank 0's result is whole.
#pragma once

#include "chart.hpp"
#include "train/progress.hpp"
#include "train/results.hpp"
#include "train/workload.hpp"

namespace ringfold::cli {

struct ExperimentOptions {
  int steps = 50;
  int runs = 5;
  double target = 0.85;
  // A run that has not reached the target by then never does.
  std::uint64_t epochs = 10;
  std::vector<std::size_t> batches = {16, 64, 256, 1024, 4096};
};

struct Laboratory {
  const Context& context;
  const Workload& work;
  const ExperimentOptions& options;
  Progress& progress;
};

struct Findings {
  std::vector<ScaleResult::Row> rows;
  ScaleResult::Row summary;
  std::vector<Chart> charts;
};

// These run on the job's first 1, 2, 4 … ranks and on all of them, while the others sleep.
Findings strong_scaling(const Laboratory& lab);
Findings weak_scaling(const Laboratory& lab);
Findings time_to_target(const Laboratory& lab);

// This runs on all ranks.
Findings steps_against_batch(const Laboratory& lab);

}  // namespace ringfold::cli
