// Blocks never mix, so each is proved alone. That is also what makes the proof hold for all sizes:
// the executor leaves out steps whose blocks have run out, so no block may count on the messages
// of another to keep it in order.
#pragma once

#include <functional>
#include <span>

#include "verify/graph.hpp"

namespace ringfold::detail {

// All that happens to one block; in an all-to-all, to the two blocks that a pair of ranks swap.
struct Strand {
  // In an order in which they can happen.
  std::span<const int> steps;
  // The ranks that must end with an output.
  std::span<const int> owners;
  // The block; in an all-to-all, the sum of the two ranks.
  int number = 0;
  bool swaps = false;

  int block_at(int rank) const { return swaps ? number - rank : number; }
};

void for_each_strand(const Graph& graph, std::span<const int> order,
                     const std::function<void(const Strand&)>& visit);

}  // namespace ringfold::detail
