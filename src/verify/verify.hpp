// Proves that the plans of all ranks together do a collective, by running them symbolically.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "plan/collective.hpp"
#include "plan/plan.hpp"

namespace ringfold::detail {

struct Proposition {
  Collective collective = Collective::all_reduce;
  int ranks = 1;
  int root = 0;
  // Each reduction is one step over all ranks, by the formula of reproducible mode.
  bool direct = false;
  // The X for which sent items are counted. The proof holds for every X.
  std::uint64_t items = 0;
};

struct Proof {
  // The first thing found wrong, after the rank, lane and step where it shows. Empty if proved.
  std::string fault;
  // Messages on the longest chain.
  int depth = 0;
  // Of the rank with the most. Where each rank has a block, the blocks are as equal as X allows.
  int steps = 0;
  std::uint64_t sent_items = 0;

  bool proved() const { return fault.empty(); }
};

// Proves, in place and out of place, for all block sizes and under every schedule, that
//  - the plans are well formed, and agree on their blocks and on every message;
//  - nothing deadlocks when a channel holds kPlanDepth messages, or more;
//  - no block is read before it is written, or overwritten while it is needed or lent;
//  - every output is what the collective promises, and the same expression on all ranks, with each
//    contribution scaled and counted once, and one division that comes last.
// Asks for each rank's plan once and keeps none. An Error from `plan_of` becomes the fault.
Proof verify(const Proposition& claim, const std::function<Plan(int rank)>& plan_of);

}  // namespace ringfold::detail
