// In round k, ranks 2^k apart swap all they have. It has the fewest rounds, for tiny calls.

#include <bit>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

int largest_power_of_two(int ranks) { return static_cast<int>(std::bit_floor<unsigned>(ranks)); }

// Ranks beyond the largest power of two hand their input to a proxy, and get the result from it.
void all_reduce(PlanBuilder& plan, const RankView& me) {
  const int core = largest_power_of_two(me.size());
  if (me.rank() >= core) {
    plan.step({input(0)}, {peer(me.rank() - core)});
    plan.step({peer(me.rank() - core)}, {output(0)});
    return;
  }
  const bool is_proxy = me.rank() + core < me.size();
  if (is_proxy) plan.step({input(0), peer(me.rank() + core)}, {scratch(0)});
  Operand sum = is_proxy ? scratch(0) : input(0);
  for (int distance = 1; distance < core; distance *= 2) {
    const Operand partner = peer(me.rank() ^ distance);
    const Operand next_sum = 2 * distance < core ? scratch(0) : output(0);
    plan.step({sum}, {partner});
    // Both put the lower rank's sum first, so both get the same bits.
    plan.step(partner.index < me.rank() ? std::vector{partner, sum} : std::vector{sum, partner},
              {next_sum});
    sum = next_sum;
  }
  if (is_proxy) plan.step({output(0)}, {peer(me.rank() + core)});
}

std::vector<Operand> partners_of(const RankView& me) {
  const int core = largest_power_of_two(me.size());
  std::vector<Operand> partners;
  for (int distance = me.rank() < core ? 1 : core; distance <= core; distance *= 2) {
    if ((me.rank() ^ distance) < me.size()) partners.push_back(peer(me.rank() ^ distance));
  }
  return partners;
}

Work work(const Placement& on, double bytes) {
  const int core = largest_power_of_two(on.ranks);
  const double rounds = ceil_log2(core);
  const double folds = core < on.ranks ? 1 : 0;
  // A chain has both folds and every round only if two proxies differ in every bit.
  const double chained_folds = 2 * on.ranks > 3 * core ? 2 : folds;
  const double local_rounds = std::countr_zero<unsigned>(on.ranks_per_host);
  return {.depth = rounds + chained_folds,
          .crossings = rounds - local_rounds + chained_folds,
          .messages = rounds + folds,
          .sent_bytes = (rounds + folds) * bytes,
          .host_bytes = messages_on_busiest_link(on, partners_of) * bytes,
          .reduced_bytes = 2 * (rounds + folds) * bytes,
          .block_bytes = bytes};
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, work}};

}  // namespace

extern const Algorithm kRecursiveDoubling{
    .name = "recursive_doubling",
    .summary = "whole buffers swapped in log2 N rounds: for tiny calls over a network",
    .methods = kMethods};

}  // namespace ringfold::detail
