// The binomial tree: the ranks that have the data double each round.

#include <algorithm>
#include <bit>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

// Counted from the root, a rank's parent is its number without its lowest set bit.
int reach_of(const RankView& me) {
  const int distance = me.distance_from_root();
  return me.is_root() ? 1 << ceil_log2(me.size()) : distance & -distance;
}

// The largest subtree first, since it takes longest.
std::vector<Operand> children_of(const RankView& me) {
  std::vector<Operand> children;
  for (int places = reach_of(me) / 2; places > 0; places /= 2) {
    if (me.distance_from_root() + places < me.size()) children.push_back(peer(me.ahead(places)));
  }
  return children;
}

void broadcast(PlanBuilder& plan, const RankView& me) {
  std::vector<Operand> destinations = children_of(me);
  destinations.push_back(output(0));
  plan.step({me.is_root() ? input(0) : peer(me.behind(reach_of(me)))}, destinations);
}

void reduce(PlanBuilder& plan, const RankView& me) {
  std::vector<Operand> sources = children_of(me);
  sources.push_back(input(0));
  plan.step(sources, {me.is_root() ? output(0) : peer(me.behind(reach_of(me)))});
}

Work broadcast_work(const Placement& on, double bytes) {
  const double children = ceil_log2(on.ranks);
  const double depth = ceil_log2(on.ranks + 1) - 1;
  const double crossings = std::min<double>(depth, ceil_log2(on.hosts));
  return {.depth = depth,
          .crossings = crossings,
          .messages = children,
          .sent_bytes = children * bytes,
          .host_bytes = messages_on_busiest_link(on, children_of) * bytes,
          .block_bytes = bytes,
          .relays = depth - 1};
}

Work reduce_work(const Placement& on, double bytes) {
  Work work = broadcast_work(on, bytes);
  work.received_bytes = work.sent_bytes;
  work.sent_bytes = bytes;
  return with_reduction(work, work.received_bytes + bytes);
}

constexpr Method kMethods[] = {{Collective::broadcast, broadcast, broadcast_work},
                               {Collective::reduce, reduce, reduce_work}};

}  // namespace

extern const Algorithm kBinomial{.name = "binomial",
                                 .summary = "a binomial tree: log2 N rounds, for small calls",
                                 .methods = kMethods};

}  // namespace ringfold::detail
