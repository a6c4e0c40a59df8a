#pragma once

#include <vector>

#include "plan/plan.hpp"

namespace ringfold::detail {

// Collects an algorithm's steps and works out what follows from them. Throws on a malformed step.
class PlanBuilder {
 public:
  PlanBuilder() { plan_.lanes.emplace_back(); }

  void cut_into(int blocks) { plan_.blocks = blocks; }

  // Later steps go to a new lane. Without this call they go to one on channel 0.
  void start_lane(int channel);

  void step(std::vector<Operand> sources, std::vector<Operand> destinations);

  Plan finish() &&;

 private:
  Plan plan_;
};

}  // namespace ringfold::detail
