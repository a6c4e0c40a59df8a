// Verifies an algorithm over the roots and host layouts that its plans depend on.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "verify/verify.hpp"

namespace ringfold::detail {

// Up to this many ranks every root is tried, and above it a sample.
inline constexpr int kExhaustiveRanks = 64;

struct HostLayout {
  std::string_view name;
  // As RankView takes them.
  std::vector<int> hosts;
};

// Equal, unequal and interleaved hosts, no two alike. The first is one host.
std::vector<HostLayout> host_layouts(int ranks);

// Every size up to kExhaustiveRanks; above that, each power of two, its neighbours, the size half
// way to the next, and `most` itself.
std::vector<int> group_sizes(int most);

struct Survey {
  // The largest counts of any case, and the first fault, followed by its root and layout.
  Proof verdict;
  int cases = 0;
};

// Tries all of host_layouts() on a method whose plans differ between them in a group of 24.
Survey survey(const Algorithm& algorithm, const Method& method, int ranks, std::uint64_t items);

}  // namespace ringfold::detail
