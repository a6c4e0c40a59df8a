#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ringfold/communicator.hpp"
#include "ringfold/export.h"

namespace ringfold::train {

// What gather_metrics() gives: the same on all ranks.
struct Metrics {
  // Ascending, and each once.
  std::vector<std::uint64_t> examples;
  // A row for each of them.
  std::vector<double> values;
  // Rows left out because their example had one already, as after padding.
  std::uint64_t repeats = 0;
};

// Collective. Each rank gives a row of `width` values for each of its examples, of which it may
// have none, and gets all ranks' rows. Of an example's rows, the lowest rank's first counts. So a
// sum over the result has the same bits on any number of ranks. Rows of the wrong size on any rank,
// or more than 2^31 values in all, throw ErrorCode::invalid_argument on all ranks.
RINGFOLD_API Metrics gather_metrics(Communicator group, std::span<const std::uint64_t> examples,
                                    std::span<const double> values, std::size_t width = 1);

}  // namespace ringfold::train
