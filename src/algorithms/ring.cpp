// The bandwidth-optimal ring of Patarasuk and Yuan (2009).

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

// Each block goes once round the ring and collects a contribution at every rank.
void reduce_scatter(PlanBuilder& plan, const RankView& me) {
  plan.step({input(me.behind(1))}, {me.next()});
  for (int hop = 2; hop < me.size(); ++hop) {
    plan.step({me.previous(), input(me.behind(hop))}, {me.next()});
  }
  plan.step({me.previous(), input(me.rank())}, {output(me.rank())});
}

// Each finished block goes round again and leaves a copy at every rank.
void all_gather(PlanBuilder& plan, const RankView& me) {
  plan.step({output(me.rank())}, {me.next()});
  for (int hop = 1; hop < me.size() - 1; ++hop) {
    plan.step({me.previous()}, {output(me.behind(hop)), me.next()});
  }
  plan.step({me.previous()}, {output(me.ahead(1))});
}

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.cut_into(me.size());
  reduce_scatter(plan, me);
  all_gather(plan, me);
}

Work work(int ranks, double bytes) {
  const double hops = 2.0 * (ranks - 1);
  const double moved = hops * bytes / ranks;
  return {.depth = hops, .messages = hops, .sent_bytes = moved, .reduced_bytes = moved};
}

}  // namespace

extern const Algorithm kRing{
    .name = "ring",
    .summary = "reduce-scatter, then all-gather, round a ring: the fewest bytes, two neighbours",
    .build = all_reduce,
    .work = work};

}  // namespace ringfold::detail
