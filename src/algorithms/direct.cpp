// Each block goes straight to the ranks that need it, in one round.

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

void gather(PlanBuilder& plan, const RankView& me) {
  plan.step({input(me.rank())}, {me.is_root() ? output(me.rank()) : peer(me.root())});
  if (me.is_root()) receive_each_ones_block(plan, me);
}

void scatter(PlanBuilder& plan, const RankView& me) {
  if (me.is_root()) send_each_its_block(plan, me);
  plan.step({me.is_root() ? input(me.rank()) : peer(me.root())}, {output(me.rank())});
}

void all_to_all(PlanBuilder& plan, const RankView& me) {
  send_each_its_block(plan, me);
  plan.step({input(me.rank())}, {output(me.rank())});
  receive_each_ones_block(plan, me);
}

// The root alone sends, or receives, a block for each other rank.
Work scatter_work(const Placement& on, double bytes) {
  Work work = direct_exchange_work(on, bytes);
  work.host_bytes /= on.ranks_per_host;
  return work;
}

Work gather_work(const Placement& on, double bytes) {
  Work work = scatter_work(on, bytes);
  work.received_bytes = work.sent_bytes;
  work.sent_bytes = work.block_bytes;
  return work;
}

constexpr Method kMethods[] = {{Collective::reduce_scatter, direct_reduce_scatter,
                                [](const Placement& on, double bytes) {
                                  return with_reduction(direct_exchange_work(on, bytes), bytes);
                                }},
                               {Collective::all_gather, direct_all_gather, direct_exchange_work},
                               {Collective::gather, gather, gather_work},
                               {Collective::scatter, scatter, scatter_work},
                               {Collective::all_to_all, all_to_all, direct_exchange_work}};

}  // namespace

void send_each_its_block(PlanBuilder& plan, const RankView& me) {
  for (int places = 1; places < me.size(); ++places) {
    plan.step({input(me.ahead(places))}, {peer(me.ahead(places))});
  }
}

void receive_each_ones_block(PlanBuilder& plan, const RankView& me) {
  for (int places = 1; places < me.size(); ++places) {
    plan.step({peer(me.behind(places))}, {output(me.behind(places))});
  }
}

void direct_reduce_scatter(PlanBuilder& plan, const RankView& me) {
  send_each_its_block(plan, me);
  plan.step(me.in_rank_order(input(me.rank())), {output(me.rank())});
}

void direct_all_gather(PlanBuilder& plan, const RankView& me) {
  plan.step({input(me.rank())}, me.and_all_peers({output(me.rank())}));
  receive_each_ones_block(plan, me);
}

Work direct_exchange_work(const Placement& on, double bytes) {
  const double block = bytes / on.ranks;
  return {.depth = 1,
          .crossings = 1,
          .messages = on.ranks - 1.0,
          .sent_bytes = (on.ranks - 1) * block,
          .host_bytes = block * on.ranks_per_host * (on.ranks - on.ranks_per_host),
          .block_bytes = block,
          .fan = on.ranks - 1};
}

extern const Algorithm kDirect{.name = "direct",
                               .summary = "each block straight to where it is needed, in one round",
                               .methods = kMethods,
                               .direct = true};

}  // namespace ringfold::detail
