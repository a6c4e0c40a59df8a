// The flags that `train`, `check` and `scale` share.
#pragma once

#include "command.hpp"
#include "ringfold/train/options.hpp"
#include "ringfold/train/sampler.hpp"

namespace ringfold::cli {

// How to train. Nothing in it depends on the length of a run, so a run that is stopped and resumed
// equals one that is not.
struct Recipe {
  std::vector<std::size_t> hidden = {256, 128, 100};
  std::uint64_t batch = 256;
  std::uint64_t seed = 0;
  double warmup_epochs = 0;
  // 0 for a constant rate.
  double decay_epochs = 10;
  // Without the schedule's steps and batch, which trainer_options() works out.
  train::TrainerOptions trainer;

  train::TrainerOptions trainer_options(std::uint64_t examples) const;
  train::SamplerOptions sampler_options(std::uint64_t examples) const;

  // One line, with all that shapes the updates but for the model and the seed.
  std::string describe() const;
};

// The flags of a Job, then `own`, then those of a Recipe and a Workload.
std::vector<Flag> training_flags(const std::vector<Flag>& own);

Recipe parse_recipe(const Arguments& arguments);

// A comma list of whole numbers above 0, repeats included.
std::vector<std::size_t> parse_counts(std::string_view what, const std::string& text);

}  // namespace ringfold::cli
