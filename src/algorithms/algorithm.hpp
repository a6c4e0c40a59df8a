#pragma once

#include <span>
#include <string_view>

#include "plan/cost.hpp"
#include "plan/plan_builder.hpp"
#include "plan/rank_view.hpp"

namespace ringfold::detail {

struct Algorithm {
  std::string_view name;
  std::string_view summary;
  // A pure function. It is called only for groups of two ranks or more.
  void (*build)(PlanBuilder& plan, const RankView& me);
  Work (*work)(int ranks, double bytes);
  // Every rank talks to every other, and each element is reduced in one step over all ranks in rank
  // order. That rounds once, and gives the bits of reproducible mode.
  bool direct = false;
};

// The order is the same on all ranks, so an index names an algorithm between them.
std::span<const Algorithm* const> algorithms();

Plan make_plan(const Algorithm& algorithm, const RankView& me);

}  // namespace ringfold::detail
