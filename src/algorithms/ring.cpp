// The bandwidth-optimal ring of Patarasuk and Yuan (2009), and the ring cut open at a root.

#include <algorithm>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

// Each block goes once round the ring and collects a contribution at every rank.
void reduce_scatter(PlanBuilder& plan, const RankView& me) {
  plan.step({input(me.upstream(1))}, {me.next()});
  for (int hop = 2; hop < me.size(); ++hop) {
    plan.step({me.previous(), input(me.upstream(hop))}, {me.next()});
  }
  plan.step({me.previous(), input(me.rank())}, {output(me.rank())});
}

// Each block goes once round the ring and leaves a copy at every rank.
void all_gather(PlanBuilder& plan, const RankView& me) {
  plan.step({input(me.rank())}, {output(me.rank()), me.next()});
  for (int hop = 1; hop < me.size() - 1; ++hop) {
    plan.step({me.previous()}, {output(me.upstream(hop)), me.next()});
  }
  plan.step({me.previous()}, {output(me.downstream(1))});
}

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.reduce_scatter_then_all_gather(reduce_scatter, all_gather, me);
}

// Slices follow each other down the chain, so all its links are busy at once.
void broadcast(PlanBuilder& plan, const RankView& me) {
  std::vector<Operand> destinations{output(0)};
  if (me.downstream(1) != me.root()) destinations.push_back(me.next());
  plan.step({me.is_root() ? input(0) : me.previous()}, destinations);
}

void reduce(PlanBuilder& plan, const RankView& me) {
  std::vector<Operand> sources{input(0)};
  if (me.upstream(1) != me.root()) sources.insert(sources.begin(), me.previous());
  plan.step(sources, {me.is_root() ? output(0) : me.next()});
}

// One lap, or the chain, with `moved` bytes over each link.
Work lap(const Placement& on, double moved, double block_bytes) {
  const double hops = on.ranks - 1;
  return {.depth = hops,
          .crossings = std::min<double>(hops, on.hosts),
          .messages = hops,
          .sent_bytes = moved,
          .host_bytes = moved,
          .block_bytes = block_bytes};
}

Work all_gather_work(const Placement& on, double bytes) {
  return lap(on, bytes - bytes / on.ranks, bytes / on.ranks);
}

Work reduce_scatter_work(const Placement& on, double bytes) {
  return with_reduction(all_gather_work(on, bytes), 2 * (bytes - bytes / on.ranks));
}

Work broadcast_work(const Placement& on, double bytes) {
  Work work = lap(on, bytes, bytes);
  work.messages = 1;
  work.relays = on.ranks - 2;
  return work;
}

constexpr Method kMethods[] = {
    {Collective::all_reduce, all_reduce,
     [](const Placement& on, double bytes) { return twice(reduce_scatter_work(on, bytes)); }},
    {Collective::reduce_scatter, reduce_scatter, reduce_scatter_work},
    {Collective::all_gather, all_gather, all_gather_work},
    {Collective::broadcast, broadcast, broadcast_work},
    {Collective::reduce, reduce, [](const Placement& on, double bytes) {
       return with_reduction(broadcast_work(on, bytes), 2 * bytes);
     }}};

}  // namespace

extern const Algorithm kRing{.name = "ring",
                             .summary = "pipelined from neighbour to neighbour: the fewest bytes",
                             .methods = kMethods};

}  // namespace ringfold::detail
