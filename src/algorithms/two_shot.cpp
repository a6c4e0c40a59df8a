// Every rank reduces one block for all, straight from the others, and hands it straight on.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.reduce_scatter_then_all_gather(direct_reduce_scatter, direct_all_gather, me);
}

void reduce(PlanBuilder& plan, const RankView& me) {
  plan.cut_into(me.size());
  send_each_its_block(plan, me);
  plan.step(me.in_rank_order(input(me.rank())),
            {me.is_root() ? output(me.rank()) : peer(me.root())});
  plan.mark_complete();
  if (me.is_root()) receive_each_ones_block(plan, me);
}

Work all_reduce_work(const Placement& on, double bytes) {
  return with_reduction(twice(direct_exchange_work(on, bytes)), bytes);
}

Work reduce_work(const Placement& on, double bytes) {
  Work work = with_reduction(direct_exchange_work(on, bytes), bytes);
  work.depth = work.crossings = 2;
  work.messages *= 2;
  work.received_bytes = 2 * work.sent_bytes;
  work.sent_bytes = bytes;
  work.host_bytes += work.host_bytes / on.ranks_per_host;
  return work;
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, all_reduce_work},
                               {Collective::reduce, reduce, reduce_work}};

}  // namespace

extern const Algorithm kTwoShot{
    .name = "two_shot",
    .summary = "direct reduce-scatter, then direct gather: two rounds, the work shared by all",
    .methods = kMethods,
    .direct = true};

}  // namespace ringfold::detail
