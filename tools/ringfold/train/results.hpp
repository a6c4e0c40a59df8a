// What `train`, `check` and `scale` find. docs/commands.md explains each figure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfold/train/checks.hpp"
#include "ringfold/train/trainer.hpp"

namespace ringfold::cli {

// An epoch, or the part of one that a run took.
struct EpochResult {
  // Epochs trained by its end.
  double epoch = 0;
  // Missing if no step made an update.
  std::optional<double> loss;
  double test_accuracy = 0;
  double seconds = 0;
  std::uint64_t examples = 0;
};

// Ranks that the run went on without.
struct Recovery {
  // By their numbers at the start.
  std::vector<int> lost;
  int ranks_left = 0;
  std::string cause;
  // The batch with which training went on.
  train::Position position;
  // From noticing the failure to being ready for that batch.
  double seconds = 0;
};

struct TrainResult {
  // At the start.
  int ranks = 0;
  bool ranks_outnumber_cores = false;
  std::uint64_t parameters = 0;

  // These take in what came before a checkpoint.
  std::uint64_t epochs = 0;
  std::uint64_t examples_seen = 0;
  double test_accuracy = 0;
  std::uint64_t parameters_hash = 0;

  // These are of this run alone.
  std::vector<EpochResult> history;
  std::vector<Recovery> recoveries;
  std::uint64_t steps = 0;
  std::uint64_t skipped_steps = 0;
  // Whether the last step was one of them.
  bool diverged = false;
  double seconds = 0;
  double seconds_per_epoch = 0;
  double examples_per_second = 0;
  double exposed_seconds = 0;
  int buckets = 0;
  std::uint64_t overlapped_buckets = 0;
  train::Traffic traffic;
  train::Memory memory;
  std::uint64_t peak_resident_bytes = 0;
};

struct CheckResults {
  int ranks = 0;
  std::vector<train::CheckResult> checks;
};

// A table of numbers, whose columns depend on the experiment.
struct ScaleResult {
  struct Cell {
    // Its key in the JSON, and its heading.
    std::string name;
    // Not finite where a target was not reached.
    double value = 0;
  };
  using Row = std::vector<Cell>;

  std::string experiment;
  int ranks = 0;
  bool ranks_outnumber_cores = false;
  std::vector<Row> rows;
  // What holds for the whole experiment.
  Row summary;
};

}  // namespace ringfold::cli
