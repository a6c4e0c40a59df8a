#include "engine/executor/call_sizes.hpp"

#include <numeric>

#include "engine/executor/call.hpp"

namespace ringfold::detail {
namespace {

std::size_t sum_of(const std::size_t* counts, int ranks) {
  return std::accumulate(counts, counts + ranks, std::size_t{0});
}

std::size_t agreed_elements(const Call& call, int ranks) {
  if (call.wanted.counts_by_pair()) return 0;
  if (call.wanted.uneven()) {
    return sum_of(call.input_counts != nullptr ? call.input_counts : call.output_counts, ranks);
  }
  return has_block_per_rank(call.wanted.collective()) ? call.count * ranks : call.count;
}

std::size_t bound_elements(const Call& call, int rank, int ranks) {
  const Collective collective = call.wanted.collective();
  if (!call.wanted.counts_by_pair()) {
    return lower_bound(collective, agreed_elements(call, ranks), ranks);
  }
  if (call.input_counts != nullptr) {
    return sum_of(call.input_counts, ranks) - call.input_counts[rank];
  }
  return collective == Collective::gather && rank != call.wanted.root() ? call.count : 0;
}

}  // namespace

std::size_t agreed_bytes(const Call& call, int ranks) {
  return agreed_elements(call, ranks) * call.element_bytes;
}

std::size_t bound_bytes(const Call& call, int rank, int ranks) {
  return bound_elements(call, rank, ranks) * call.element_bytes;
}

}  // namespace ringfold::detail
