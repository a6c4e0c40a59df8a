// How many blocks a group's kernels have, and how large their mailboxes are.
#pragma once

#include <cstddef>
#include <span>

#include "device/backend.hpp"

namespace ringfold::detail::device {

// What one rank's GPU can hold.
struct Capacity {
  int multiprocessors = 0;
  // Of a block, and of the whole GPU.
  int threads = 0;
  int resident_blocks = 0;
  // The group's ranks on this GPU, at most resident_blocks.
  int tenants = 1;
};

// The most that one rank's mailboxes take for one group, in device and pinned memory together.
inline constexpr std::size_t kMailboxBudget = std::size_t{256} << 20;

// For the least of the ranks' capacities. The blocks of a GPU's tenants take at most a quarter of
// its multiprocessors, unless that leaves a rank with none.
Geometry choose_geometry(std::span<const Capacity> ranks, Path slowest);

// Shrinks a geometry until so many ends of wires are within the budget.
Geometry fit_budget(Geometry geometry, std::size_t ends);

}  // namespace ringfold::detail::device
