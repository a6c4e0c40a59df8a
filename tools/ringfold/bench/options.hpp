// From nccl-tests' flags to a sweep.
#pragma once

#include "bench/sweep.hpp"
#include "command.hpp"

namespace ringfold::cli {

std::vector<std::string> collective_names();

std::vector<Flag> sweep_flags();

// Throws a usage error for anything that is wrong whatever the job.
Sweep parse_sweep(const Arguments& arguments);

// The roots depend on the job's size, so parse_sweep() leaves them out.
std::vector<int> parse_roots(const Arguments& arguments, const Collective& collective, int ranks);

}  // namespace ringfold::cli
