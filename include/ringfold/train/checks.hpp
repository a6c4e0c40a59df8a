// Five checks that data-parallel training of a model is what one worker would do.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ringfold/context.hpp"
#include "ringfold/export.h"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"

namespace ringfold::train {

// What to check, and how. All ranks give the same options.
struct CheckOptions {
  TrainerOptions trainer;
  SamplerOptions sampler;
  // For a loader of one's own: the examples that it gives this rank in an epoch. The second check
  // then judges it, by what `sampler` says of examples, shuffling and remainder.
  std::function<std::vector<std::uint64_t>(std::uint64_t epoch)> loader;
  // The error allowed in a parameter's gradient or update, relative to its norm. 0 chooses by the
  // types.
  double tolerance = 0;
  // Steps of the fourth check, and of each timed run of the fifth.
  int steps = 20;
  // If set, the fifth check also trains until this reaches the target, for at most `max_epochs`.
  // All ranks call it after each epoch, off the clock, and rank 0's answer counts.
  std::function<double()> quality;
  double target_quality = 0;
  int max_epochs = 10;
};

// One measurement of a check.
struct Figure {
  // In snake_case, with its unit if it has one: "examples_per_second".
  std::string name;
  double value = 0;
};

// The verdict of one check. A fault in the training is reported here, and not thrown.
struct CheckResult {
  // "gradients", "sampler", "units", "state" or "performance".
  std::string name;
  bool passed = false;
  // One line: what was compared, or what is wrong and its likely cause.
  std::string detail;
  std::vector<Figure> figures;
};

// Collective; all ranks get the same five results, in order. `backward` must take any examples that
// a Pass names, on any rank, give the same result for the same examples, and not communicate. The
// model is left with rank 0's values from before the call. Throws as a Trainer does, and a failure
// on one rank reaches all, if need be by aborting the group.
RINGFOLD_API std::vector<CheckResult> run_checks(const Context& context, Communicator group,
                                                 const Model& model, const Backward& backward,
                                                 const CheckOptions& options);

}  // namespace ringfold::train
