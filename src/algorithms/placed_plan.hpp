#pragma once

#include <span>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {

// Where a rank stands in its group. See RankView.
struct Seat {
  int rank = 0;
  int root = 0;
  // By rank.
  std::span<const int> hosts;
  std::span<const int> ring;
};

// Algorithms and the cost model take neighbouring numbers to be near each other. This plans as if
// the ranks were numbered along the ring, wherever the result does not depend on their numbers.
Plan make_placed_plan(const Algorithm& algorithm, Collective collective, const Seat& seat);

}  // namespace ringfold::detail
