#pragma once

#include <vector>

#include "plan/collective.hpp"
#include "plan/plan.hpp"
#include "plan/rank_view.hpp"

namespace ringfold::detail {

class PlanBuilder;

// An algorithm, or a part of one.
using Build = void (*)(PlanBuilder& plan, const RankView& me);

// How an algorithm fits inside another.
struct Nesting {
  // The outer rank of each inner one; empty for the same ranks.
  std::vector<int> ranks;
  // Inner block b is the outer blocks from blocks[b] up to blocks[b + 1]; empty for the same
  // blocks.
  std::vector<int> blocks;
  // The inner algorithm's input is what the outer one has in its output so far.
  bool continues = false;
  // Its reductions do not yet cover all ranks.
  bool partial = false;
};

// Where the parts start when each stretch between two of `cuts` is cut into equal ones.
std::vector<Fraction> subdivide(const std::vector<Fraction>& cuts, int parts);

// Collects an algorithm's steps and works out what follows from them. Throws on a malformed step.
class PlanBuilder {
 public:
  PlanBuilder(Collective collective, int ranks);

  // For the collectives that leave it to the plan. A nested algorithm gets the blocks that it is
  // given, so these do nothing there.
  void cut_into(int blocks);
  void cut_at(std::vector<Fraction> starts);

  // Must be the same on all ranks, and come before any step with a run.
  void allow_runs(int longest);

  // Later steps go to a new lane. Without this call they go to one on channel 0.
  void start_lane(int channel);

  void step(std::vector<Operand> sources, std::vector<Operand> destinations);

  // A reduction into the output is taken to be complete. This says that the last step's is,
  // although it only sends its result.
  void mark_complete() { plan_.lanes.back().steps.back().completes = true; }

  void nest(Nesting nesting, Build build, const RankView& inner);

  // The usual all-reduce.
  void reduce_scatter_then_all_gather(Build reduce_scatter, Build all_gather, const RankView& me);

  Plan finish() &&;

 private:
  Operand outermost(Operand operand) const;
  std::vector<int> blocks_of(const Operand& operand) const;
  void append(Step step);

  Collective collective_;
  Plan plan_;
  std::vector<Nesting> nestings_;
};

}  // namespace ringfold::detail
