#include "verify/strand.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace ringfold::detail {

void for_each_strand(const Graph& graph, std::span<const int> order,
                     const std::function<void(const Strand&)>& visit) {
  const int ranks = graph.claim().ranks;
  const int blocks = graph.cut().blocks;
  const bool swaps = graph.claim().collective == Collective::all_to_all;
  const auto index_of = [&](int rank, int block) {
    return swaps ? std::min(rank, block) * ranks + std::max(rank, block) : block;
  };

  std::vector<std::size_t> starts((swaps ? ranks * ranks : blocks) + 1);
  for (int step = 0; step < graph.size(); ++step) {
    for (const int block : graph.blocks(step)) ++starts[index_of(graph[step].rank, block) + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::size_t> ends = starts;
  std::vector<int> steps(starts.back());
  for (const int step : order) {
    for (const int block : graph.blocks(step)) {
      const int index = index_of(graph[step].rank, block);
      if (ends[index] > starts[index] && steps[ends[index] - 1] == step) {
        graph.reject(step, fmt::format("names block {} twice", block));
      }
      steps[ends[index]++] = step;
    }
  }
  const auto steps_of = [&](int index) {
    return std::span<const int>(steps.data() + starts[index], steps.data() + ends[index]);
  };

  std::vector<int> owners;
  for (int block = 0; block < blocks; ++block) {
    if (swaps) {
      for (int rank = 0; rank <= block; ++rank) {
        owners = {rank, block};
        visit({steps_of(index_of(rank, block)), owners, rank + block, true});
      }
      continue;
    }
    owners.clear();
    for (int rank = 0; rank < ranks; ++rank) {
      if (graph.has_output(rank, block)) owners.push_back(rank);
    }
    visit({steps_of(block), owners, block});
  }
}

}  // namespace ringfold::detail
