// Finds the best path that really works between each two ranks.
//
// A path must carry aligned loads and stores, and nothing more: each flag has one writer, and is
// polled in its reader's own memory. So native atomics are not asked for. CUDA's memory model makes
// its promise about another GPU's memory only where they are supported, but what PCIe lacks is
// read-modify-write: it keeps an aligned store whole and behind earlier fenced ones, which NCCL
// relies on as well. Demanding them would stage every PCIe machine through the host.
#pragma once

#include <vector>

#include "device/backend.hpp"
#include "transports/cuda_ipc/party.hpp"
#include "transports/cuda_ipc/ring.hpp"
#include "transports/cuda_ipc/sharing.hpp"

namespace ringfold::detail::device {

// Symmetric matrices, row by row, and the same on all ranks.
struct Links {
  std::vector<Path> paths;
  std::vector<Grade> grades;
};

// Collective. A driver may report peer access that loses every store, so a path is taken only after
// a kernel at each end has stored a word through it and the other end has found that word. Throws
// if a pair has no path that the setup allows.
Links prove_links(const Party& party, Sharing& sharing);

}  // namespace ringfold::detail::device
