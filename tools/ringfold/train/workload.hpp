#pragma once

#include "job.hpp"
#include "machine.hpp"
#include "train/blas.hpp"
#include "train/dataset.hpp"
#include "train/recipe.hpp"

namespace ringfold::cli {

// What a process loads before its ranks start. Ranks that it forks then share one copy, and a bad
// file is reported once.
struct Workload {
  Workload(const Arguments& arguments, const Job& job);

  // Runs `rank_main` on the job's ranks, once they have seen that they all hold the same data.
  int run(Job& job, const std::function<void(const Context&)>& rank_main) const;

  // Collective. The fewest of the group's first ranks that outnumber the cores they may use, or
  // more than its size if none do.
  int first_crowded_size(Communicator& group) const;

  // The model, the data and the BLAS, as comment lines.
  std::string describe() const;

  Recipe recipe;
  Blas blas;
  Dataset data;
  std::vector<Cpus> cores;
};

// "1 rank" or "2 ranks".
std::string count_of(std::uint64_t count, std::string_view thing);

}  // namespace ringfold::cli
