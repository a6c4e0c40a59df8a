#include "algorithms/algorithm.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace ringfold::detail {

const Method* Algorithm::method_for(Collective collective) const {
  for (const Method& method : methods) {
    if (method.collective == collective) return &method;
  }
  return nullptr;
}

Plan make_plan(const Method& method, const RankView& me) {
  PlanBuilder plan(method.collective, me.size());
  if (me.size() == 1) {
    plan.step({input(0)}, {output(0)});
  } else {
    method.build(plan, me);
  }
  return std::move(plan).finish();
}

Work work_of(const Method& method, const Placement& on, double bytes) {
  if (on.ranks == 1) return {};
  Work work = method.work(on, bytes);
  if (on.hosts == 1) work.crossings = work.host_bytes = 0;
  work.alone = on.ranks_per_host == 1;
  return work;
}

double bytes_of_class(int size_class) { return std::ldexp(0.5, size_class); }

std::size_t cheapest(Collective collective, const Placement& on, const Machine& machine,
                     double bytes, bool rounds_once) {
  // Between hosts a direct algorithm needs a connection for every pair, so it is a last resort.
  const bool avoids_direct = on.hosts > 1 && on.ranks > 2;
  const auto all = algorithms();
  std::size_t best = 0;
  std::pair least{true, std::numeric_limits<double>::infinity()};
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Method* method = all[i]->method_for(collective);
    if (method == nullptr || (rounds_once && !all[i]->direct)) continue;
    const std::pair cost{avoids_direct && all[i]->direct,
                         predicted_seconds(work_of(*method, on, bytes), machine)};
    if (cost < least) {
      least = cost;
      best = i;
    }
  }
  return best;
}

Work with_reduction(Work all_gather, double reduced_bytes) {
  all_gather.reduced_bytes = reduced_bytes;
  return all_gather;
}

Work twice(Work half) {
  for (double Work::*field : {&Work::depth, &Work::crossings, &Work::messages, &Work::sent_bytes,
                              &Work::received_bytes, &Work::host_bytes}) {
    half.*field *= 2;
  }
  return half;
}

double messages_on_busiest_link(const Placement& on,
                                std::vector<Operand> (*peers)(const RankView& me)) {
  if (on.hosts == 1) return 0;
  std::vector<int> sent(on.ranks);
  std::vector<int> received(on.ranks);
  int most = 0;
  for (int rank = 0; rank < on.ranks; ++rank) {
    for (const Operand& other : peers(RankView(rank, on.ranks))) {
      const int from = rank / on.ranks_per_host;
      const int to = other.index / on.ranks_per_host;
      if (from != to) most = std::max({most, ++sent[from], ++received[to]});
    }
  }
  return most;
}

}  // namespace ringfold::detail
