// Every rank reduces one block for all, straight from the others, and hands it straight on.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.reduce_scatter_then_all_gather(direct_reduce_scatter, direct_all_gather, me);
}

Work work(const Placement& on, double bytes) {
  return with_reduction(twice(direct_exchange_work(on, bytes)), bytes);
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, work}};

}  // namespace

extern const Algorithm kTwoShot{
    .name = "two_shot",
    .summary = "direct reduce-scatter, then direct all-gather: the fewest bytes in two rounds",
    .methods = kMethods,
    .direct = true};

}  // namespace ringfold::detail
