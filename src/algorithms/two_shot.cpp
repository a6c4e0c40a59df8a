// Every rank reduces one block for all, straight from the others, and hands it straight back.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void reduce_scatter(PlanBuilder& plan, const RankView& me) {
  for (int places = 1; places < me.size(); ++places) {
    plan.step({input(me.ahead(places))}, {peer(me.ahead(places))});
  }
  plan.step(me.in_rank_order(input(me.rank())), {output(me.rank())});
}

void all_gather(PlanBuilder& plan, const RankView& me) {
  plan.step({output(me.rank())}, me.and_all_peers({}));
  for (int places = 1; places < me.size(); ++places) {
    plan.step({peer(me.behind(places))}, {output(me.behind(places))});
  }
}

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.cut_into(me.size());
  reduce_scatter(plan, me);
  all_gather(plan, me);
}

Work work(int ranks, double bytes) {
  const double messages = 2.0 * (ranks - 1);
  return {.depth = 2,
          .messages = messages,
          .sent_bytes = messages * bytes / ranks,
          .reduced_bytes = bytes};
}

}  // namespace

extern const Algorithm kTwoShot{
    .name = "two_shot",
    .summary = "direct reduce-scatter, then direct all-gather: the fewest bytes in two rounds",
    .build = all_reduce,
    .work = work,
    .direct = true};

}  // namespace ringfold::detail
