// Mistakes that data-parallel programs make, for `ringfold check --plant` to show being caught.
#pragma once

#include "ringfold/train/checks.hpp"
#include "train/mlp.hpp"

namespace ringfold::cli {

// What train::run_checks() is given.
struct Subject {
  train::Model model;
  train::Backward backward;
  train::CheckOptions options;
};

struct Fault {
  std::string name;
  // On fewer ranks it does no harm.
  int least_ranks = 1;
  // Spoils a sound subject, whose model is `mlp`.
  void (*plant)(Subject& subject, Mlp& mlp, const Communicator& group) = nullptr;
};

std::vector<Fault> all_faults();

}  // namespace ringfold::cli
