// Träff's circulant schedule: the ring's bytes in ceil(log2 N) rounds, at any N. A rank counts
// blocks from its own. Of the m that it still holds, it passes the upper part to the rank
// ceil(m/2) places on, and adds what it is passed to the lower part. All-gather runs backwards.

#include <algorithm>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

constexpr int half_of(int held) { return (held + 1) / 2; }

void reduce_scatter(PlanBuilder& plan, const RankView& me) {
  plan.allow_runs(me.size() / 2);
  for (int held = me.size(); held > 1; held = half_of(held)) {
    const int kept = half_of(held);
    const auto from = held == me.size() ? input : scratch;
    const auto to = kept == 1 ? output : scratch;
    plan.step({from(me.ahead(kept), held - kept)}, {peer(me.ahead(kept))});
    // With an odd number, one block sits the round out.
    if (held % 2 == 1) plan.step({from(me.ahead(kept - 1), 1)}, {scratch(me.ahead(kept - 1))});
    plan.step({from(me.rank(), held - kept), peer(me.behind(kept))}, {to(me.rank(), held - kept)});
  }
}

void all_gather_up_to(int held, PlanBuilder& plan, const RankView& me) {
  if (held == 1) return plan.step({input(me.rank())}, {output(me.rank())});
  const int kept = half_of(held);
  all_gather_up_to(kept, plan, me);
  plan.step({output(me.rank(), held - kept)}, {peer(me.behind(kept))});
  plan.step({peer(me.ahead(kept))}, {output(me.ahead(kept), held - kept)});
}

void all_gather(PlanBuilder& plan, const RankView& me) {
  plan.allow_runs(me.size() / 2);
  all_gather_up_to(me.size(), plan, me);
}

// The dissemination barrier: what a rank has heard of doubles each round.
void barrier(PlanBuilder& plan, const RankView& me) {
  Operand heard = input(0);
  for (int distance = 1; distance < me.size(); distance *= 2) {
    plan.step({heard}, {peer(me.ahead(distance))});
    plan.step({heard, peer(me.behind(distance))}, {output(0)});
    heard = output(0);
  }
}

Work all_gather_work(const Placement& on, double bytes) {
  const double block = bytes / on.ranks;
  Work work{.sent_bytes = bytes - block, .block_bytes = block, .longest_run = on.ranks / 2};
  for (int held = on.ranks; held > 1; held = half_of(held)) {
    work.depth = work.crossings = ++work.messages;
    work.host_bytes += std::min(half_of(held), on.ranks_per_host) * block * (held - half_of(held));
  }
  // Two slices are under way, in different rounds.
  if (on.hosts > 2) work.fan = 2;
  return work;
}

Work reduce_scatter_work(const Placement& on, double bytes) {
  return with_reduction(all_gather_work(on, bytes), 2 * (bytes - bytes / on.ranks));
}

constexpr Method kMethods[] = {
    {Collective::all_reduce, circulant_all_reduce, circulant_all_reduce_work},
    {Collective::reduce_scatter, reduce_scatter, reduce_scatter_work},
    {Collective::all_gather, all_gather, all_gather_work},
    {Collective::barrier, barrier, all_gather_work}};

}  // namespace

void circulant_all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.reduce_scatter_then_all_gather(reduce_scatter, all_gather, me);
}

Work circulant_all_reduce_work(const Placement& on, double bytes) {
  return twice(reduce_scatter_work(on, bytes));
}

extern const Algorithm kCirculant{.name = "circulant",
                                  .summary = "the fewest bytes in log2 N rounds a half, at any N",
                                  .methods = kMethods};

}  // namespace ringfold::detail
