// The whole buffer goes to every rank that needs a result, and each of those reduces for itself.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.step({input(0)}, me.and_all_peers({}));
  plan.step(me.in_rank_order(input(0)), {output(0)});
}

void broadcast(PlanBuilder& plan, const RankView& me) {
  if (me.is_root()) {
    plan.step({input(0)}, me.and_all_peers({output(0)}));
  } else {
    plan.step({peer(me.root())}, {output(0)});
  }
}

void reduce(PlanBuilder& plan, const RankView& me) {
  if (me.is_root()) {
    plan.step(me.in_rank_order(input(0)), {output(0)});
  } else {
    plan.step({input(0)}, {peer(me.root())});
  }
}

Work all_reduce_work(const Placement& on, double bytes) {
  return with_reduction(direct_exchange_work(on, on.ranks * bytes), on.ranks * bytes);
}

Work broadcast_work(const Placement& on, double bytes) {
  Work work = direct_exchange_work(on, on.ranks * bytes);
  work.host_bytes /= on.ranks_per_host;
  work.shared_copies = on.ranks - 2;
  return work;
}

Work reduce_work(const Placement& on, double bytes) {
  Work work = all_reduce_work(on, bytes);
  work.host_bytes /= on.ranks_per_host;
  work.received_bytes = work.sent_bytes;
  work.sent_bytes = bytes;
  return work;
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, all_reduce_work},
                               {Collective::broadcast, broadcast, broadcast_work},
                               {Collective::reduce, reduce, reduce_work},
                               {Collective::barrier, all_reduce, all_reduce_work}};

}  // namespace

extern const Algorithm kOneShot{.name = "one_shot",
                                .summary = "the whole buffer to all who need it: one round",
                                .methods = kMethods,
                                .direct = true};

}  // namespace ringfold::detail
