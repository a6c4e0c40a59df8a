#pragma once

#include "ringfold/train/trainer.hpp"
#include "train/mlp.hpp"
#include "train/workload.hpp"

namespace ringfold::cli {

// One rank's model, with what trains it. Making one is collective, and so is each call.
struct Learner {
  Learner(const Context& context, const Communicator& ranks, const Workload& work,
          const Recipe& recipe);
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;

  // Adds its time to `seconds`.
  train::StepReport step();

  double test_accuracy();

  const Dataset& data;
  Communicator group;
  Mlp mlp;
  train::Sampler sampler;
  train::Trainer trainer;
  // The model's own, unless it is replaced.
  train::Backward backward;
  // If set, it is called off the clock.
  std::function<void(const train::StepReport&)> after_step;
  // Spent in steps.
  double seconds = 0;
};

// Collective. The part of the test examples that the model gets right.
double test_accuracy(Mlp& mlp, const Dataset& data, Communicator& group);

// Collective. The highest and the mean of the ranks' values.
double highest(Communicator& group, double value);
double mean(Communicator& group, double value);

}  // namespace ringfold::cli
