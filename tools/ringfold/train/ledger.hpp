// What the steps of a run add up to, kept by epoch so that those after a checkpoint can be undone.
#pragma once

#include <vector>

#include "train/results.hpp"

namespace ringfold::cli {

class Ledger {
 public:
  // Of a run that begins at the sampler's position.
  explicit Ledger(const train::Sampler& sampler);

  // The run's next step, which took this rank so long.
  void add(const train::StepReport& report, double seconds);
  // Whether the run began at this position, or one of its epochs ended there.
  bool has_boundary_at(train::Position position) const;
  // Forgets the epochs that went beyond this position.
  void rewind(train::Position position);

  std::uint64_t steps() const;
  std::size_t epochs() const { return pages_.size(); }
  EpochResult& last() { return pages_.back().result; }
  // Whether the last step ended an epoch.
  bool ended() const { return !pages_.empty() && pages_.back().end.batch == 0; }

  // The history, and this rank's totals over it.
  void fill(TrainResult& result) const;

 private:
  struct Page {
    EpochResult result;
    train::Position end;
    train::Tally tally;
    std::uint64_t steps = 0;
    std::uint64_t skipped_steps = 0;
    bool diverged = false;
    double exposed_seconds = 0;
    std::uint64_t overlapped_buckets = 0;
  };

  train::Position start_;
  std::uint64_t batches_;
  std::uint64_t examples_before_;
  int buckets_ = 0;
  std::vector<Page> pages_;
};

}  // namespace ringfold::cli
