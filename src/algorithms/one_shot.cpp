// Every rank sends its whole buffer to every other and reduces for itself.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.step({input(0)}, me.and_all_peers({}));
  plan.step(me.in_rank_order(input(0)), {output(0)});
}

Work work(int ranks, double bytes) {
  const double peers = ranks - 1;
  return {
      .depth = 1, .messages = peers, .sent_bytes = peers * bytes, .reduced_bytes = ranks * bytes};
}

}  // namespace

extern const Algorithm kOneShot{.name = "one_shot",
                                .summary = "everything to everyone: one round, for small calls",
                                .build = all_reduce,
                                .work = work,
                                .direct = true};

}  // namespace ringfold::detail
