#include "bench/layout.hpp"

#include <algorithm>

namespace ringfold::cli {
namespace {

// Uneven shares are in the ratio 0 : 1 : 2 : 0 : 1 : 2 ...
std::vector<std::size_t> cut(std::size_t total, std::size_t ranks, bool uneven) {
  const auto weight = [&](std::size_t rank) { return uneven && ranks > 1 ? rank % 3 : 1; };
  std::size_t weights = 0;
  for (std::size_t rank = 0; rank < ranks; ++rank) weights += weight(rank);
  std::vector<std::size_t> counts;
  for (std::size_t rank = 0; weights > 0; ++rank) {
    total -= counts.emplace_back(total * weight(rank) / weights);
    weights -= weight(rank);
  }
  counts.resize(ranks);
  return counts;
}

Side single(std::size_t count, std::uint64_t stream, std::size_t in_place_first = 0) {
  return {{{0, count, stream}}, in_place_first};
}

Side shares(const std::vector<std::size_t>& counts, std::uint64_t stream, std::uint64_t step) {
  Side side;
  for (const std::size_t count : counts) {
    side.stretches.push_back({side.count(), count, stream});
    stream += step;
  }
  return side;
}

}  // namespace

Layout layout_of(const Collective& collective, std::size_t total, int root, int rank, int ranks) {
  Layout layout;
  auto& [input, output, counts] = layout;
  if (collective.has_shares()) counts = cut(total, ranks, collective.has(kUneven));
  switch (collective.flow) {
    case Flow::none: break;
    case Flow::whole: input = output = single(total, 0); break;
    case Flow::shift:
      input = single(total, (rank + 1) % ranks);
      output = single(total, rank);
      break;
    case Flow::scatters:
    case Flow::gathers:
      input = shares(counts, 0, 1);
      output = single(counts[rank], rank, input.stretches[rank].first);
      if (collective.flow == Flow::gathers) std::swap(input, output);
      break;
    case Flow::exchanges:
      // Two ranks then send each other the same amount, as a call in place needs.
      std::rotate(counts.begin(), counts.begin() + rank, counts.end());
      input = shares(counts, static_cast<std::uint64_t>(rank) * ranks, 1);
      output = shares(counts, rank, ranks);
      break;
  }
  if (rank != root && collective.has(kFromRoot)) input = {};
  if (rank != root && collective.has(kToRoot)) output = {};
  return layout;
}

}  // namespace ringfold::cli
