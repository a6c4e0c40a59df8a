#include "verify/verify.hpp"

#include <algorithm>

#include "ringfold/error.hpp"
#include "verify/order.hpp"
#include "verify/races.hpp"
#include "verify/values.hpp"

namespace ringfold::detail {
namespace {

std::vector<std::uint64_t> block_starts(const Plan& cut, std::uint64_t items) {
  __extension__ using Wide = unsigned __int128;
  const std::size_t blocks = cut.blocks;
  std::vector<std::uint64_t> starts(blocks + 1, items);
  for (std::size_t block = 0; block < blocks; ++block) {
    const Fraction start = cut.starts.empty() ? Fraction{block, blocks} : cut.starts[block];
    starts[block] = static_cast<std::uint64_t>(Wide{items} * start.numerator / start.denominator);
  }
  return starts;
}

Proof count(const Graph& graph, std::span<const int> order) {
  const std::vector<std::uint64_t> starts = block_starts(graph.cut(), graph.claim().items);
  std::vector<int> depths(graph.size());
  std::vector<int> steps(graph.claim().ranks);
  std::vector<std::uint64_t> sent(graph.claim().ranks);
  Proof most;
  for (const int step : order) {
    int& depth = depths[step];
    if (const int before = graph.before_in_lane(step); before != kNoStep) depth = depths[before];
    for (const Graph::End& receive : graph.receives(step)) {
      depth = std::max(depth, depths[receive.partner] + 1);
    }
    const int rank = graph[step].rank;
    for (const int block : graph.blocks(step)) {
      sent[rank] += (starts[block + 1] - starts[block]) * graph.sends(step).size();
    }
    most.depth = std::max(most.depth, depth);
    most.steps = std::max(most.steps, ++steps[rank]);
    most.sent_items = std::max(most.sent_items, sent[rank]);
  }
  if (graph.claim().collective == Collective::barrier) most.sent_items = 0;
  return most;
}

}  // namespace

Proof verify(const Proposition& claim, const std::function<Plan(int rank)>& plan_of) {
  Proof verdict;
  try {
    const Graph graph(claim, plan_of);
    const std::vector<int> order = order_steps(graph);
    verdict = count(graph, order);
    RaceCheck races(graph, order);
    ValueCheck values(graph);
    for_each_strand(graph, order, [&](const Strand& strand) {
      races.check(strand);
      values.check(strand);
    });
  } catch (const Error& error) {
    verdict.fault = error.what();
  }
  return verdict;
}

}  // namespace ringfold::detail
