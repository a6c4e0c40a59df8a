#include "algorithms/algorithm.hpp"

// One line an algorithm. Of two that cost the same, the earlier is chosen.
#define RINGFOLD_ALGORITHMS(X) \
  X(kOneShot)                  \
  X(kTwoShot)                  \
  X(kRing)                     \
  X(kTree)

namespace ringfold::detail {

#define RINGFOLD_DECLARE(name) extern const Algorithm name;
RINGFOLD_ALGORITHMS(RINGFOLD_DECLARE)

std::span<const Algorithm* const> algorithms() {
#define RINGFOLD_ADDRESS(name) &(name),
  static constexpr const Algorithm* kAll[] = {RINGFOLD_ALGORITHMS(RINGFOLD_ADDRESS)};
  return kAll;
}

Plan make_plan(const Algorithm& algorithm, const RankView& me) {
  PlanBuilder plan;
  if (me.size() == 1) {
    plan.step({input(0)}, {output(0)});
  } else {
    algorithm.build(plan, me);
  }
  return std::move(plan).finish();
}

}  // namespace ringfold::detail
