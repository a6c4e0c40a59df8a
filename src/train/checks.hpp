// The five checks, each of which is collective. Only rank 0's result need be complete.
#pragma once

#include "ringfold/train/checks.hpp"
#include "ringfold/train/trainer.hpp"
#include "snapshot.hpp"
#include "team.hpp"

namespace ringfold::train::detail {

// What is being checked.
struct Subject {
  const Context& context;
  Team& team;
  // This rank alone, to play the single worker.
  Communicator alone;
  const Model& model;
  const Backward& backward;
  const CheckOptions& options;
  // Rank 0's values from before the checks.
  const Snapshot& start;

  // A trainer on these ranks, with the model as it was at the start.
  Trainer fresh_trainer(const Communicator& ranks, const TrainerOptions& how) const {
    start.restore();
    return {context, ranks, model, how};
  }
};

// The same training with nothing that belongs to data parallelism.
inline TrainerOptions for_one_worker(TrainerOptions options) {
  options.accumulation = 1;
  options.compression = Compression::none;
  options.sharding = Sharding::none;
  options.reproducible = false;
  return options;
}

CheckResult check_gradients(const Subject& subject);
CheckResult check_sampler(const Subject& subject);
CheckResult check_units(const Subject& subject);
CheckResult check_state(const Subject& subject);
CheckResult check_performance(const Subject& subject);

}  // namespace ringfold::train::detail
