// Reduce-scatter within each host, all-reduce between hosts, all-gather within each host. Hosts
// with different numbers of ranks cut the buffer differently, so it is cut wherever any of them
// does; each piece then has one owner on every host, and those owners reduce it together.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

bool before(const Fraction& a, const Fraction& b) {
  return a.numerator * b.denominator < b.numerator * a.denominator;
}

void all_reduce(PlanBuilder& plan, const RankView& me) {
  std::map<int, std::vector<int>> hosts;
  for (int rank = 0; rank < me.size(); ++rank) hosts[me.host_of(rank)].push_back(rank);
  const int host_count = static_cast<int>(hosts.size());
  std::set<Fraction, decltype(&before)> cut_set({{1, 1}}, before);
  for (const auto& [host, ranks] : hosts) {
    for (std::size_t shard = 0; shard < ranks.size(); ++shard)
      cut_set.insert({shard, ranks.size()});
  }
  const std::vector<Fraction> cuts(cut_set.begin(), cut_set.end());
  plan.cut_at(subdivide(cuts, host_count));

  // The blocks at which a host's shards start. No step moves more than a shard.
  const auto shards_of = [&](std::size_t shards) {
    std::vector<int> firsts;
    for (std::size_t shard = 0; shard <= shards; ++shard) {
      const auto cut = std::lower_bound(cuts.begin(), cuts.end(), Fraction{shard, shards}, before);
      firsts.push_back(host_count * static_cast<int>(cut - cuts.begin()));
      if (shard > 0 && shards > 1) plan.allow_runs(firsts[shard] - firsts[shard - 1]);
    }
    return firsts;
  };
  for (const auto& [host, ranks] : hosts) shards_of(ranks.size());

  const std::vector<int>& local = hosts[me.host_of(me.rank())];
  const std::vector<int> shards = shards_of(local.size());
  const RankView at_home = me.among(local);
  const bool alone = local.size() == 1;
  if (!alone) plan.nest({local, shards, false, host_count > 1}, direct_reduce_scatter, at_home);
  std::vector<int> pieces((shards[at_home.rank() + 1] - shards[at_home.rank()]) / host_count);
  std::iota(pieces.begin(), pieces.end(), shards[at_home.rank()] / host_count);
  // Neighbouring pieces share an owner, so in plain order each would wait for the one before.
  std::stable_partition(pieces.begin(), pieces.end(), [](int piece) { return piece % 2 == 0; });
  for (const int piece : host_count > 1 ? pieces : std::vector<int>()) {
    const Fraction start = cuts[piece];
    std::vector<int> owners;
    std::vector<int> blocks{piece * host_count};
    for (const auto& [host, ranks] : hosts) {
      owners.push_back(ranks[start.numerator * ranks.size() / start.denominator]);
      blocks.push_back(blocks.back() + 1);
    }
    plan.nest({owners, blocks, !alone}, circulant_all_reduce, me.among(owners));
  }
  if (!alone) plan.nest({local, shards, true}, direct_all_gather, at_home);
}

Work work(const Placement& on, double bytes) {
  const int local = on.ranks_per_host;
  const Work within = twice(direct_exchange_work({local, 1, local}, bytes));
  if (on.hosts == 1) return with_reduction(within, bytes);
  Work work = circulant_all_reduce_work({on.hosts, on.hosts, 1}, bytes / local);
  if (local == 1) return work;
  work.host_bytes *= local;
  // A rank of the emptiest host takes its pieces in turn.
  const int turns = (local - 1) / on.fewest_per_host + 1;
  for (double* each : {&work.depth, &work.crossings, &work.messages, &work.sent_bytes})
    *each *= turns;
  work.depth += within.depth;
  work.messages += within.messages;
  work.local_messages = within.messages;
  work.sent_bytes += within.sent_bytes;
  work.reduced_bytes += bytes;
  work.longest_run = on.hosts;
  work.fan = within.fan;
  return work;
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, work}};

}  // namespace

extern const Algorithm kHierarchical{
    .name = "hierarchical",
    .summary = "within hosts, between them, within again: the fewest bytes on the network",
    .methods = kMethods};

}  // namespace ringfold::detail
