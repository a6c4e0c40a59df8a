#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringfold::detail::device {

// How poor a link is. A ring takes any number of links of a lower grade to avoid one of a higher.
using Grade = std::uint8_t;
inline constexpr Grade kWorstGrade = 6;

// All ranks in the order of a ring, each host's side by side, and hosts in the order of their
// lowest ranks. A host's ranks stay in rank order unless another order has better links. The best
// order is found for up to 8 ranks a host; beyond that the search is cut off after a fixed amount
// of work. `grades` is a symmetric matrix, row by row, of which only pairs within a host are read.
std::vector<int> order_ring(std::span<const int> hosts, std::span<const Grade> grades);

}  // namespace ringfold::detail::device
