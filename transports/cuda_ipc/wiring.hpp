#pragma once

#include <span>
#include <vector>

#include "device/backend.hpp"
#include "transports/cuda_ipc/party.hpp"
#include "transports/cuda_ipc/sharing.hpp"

namespace ringfold::detail::device {

struct Wiring {
  // The one asked for, or a smaller one that is within the memory budget.
  Geometry geometry;
  // With the device's addresses, which for a proxied wire are also the host's.
  std::vector<Wire> wires;
};

// Collective. Makes the wires that the routines use, and one for transfers to every peer. `paths`
// are this rank's, by peer. When it returns, all ranks' mailboxes are empty and can be written.
Wiring make_wires(const Party& party, Sharing& sharing, std::span<const Path> paths,
                  const Geometry& geometry, std::span<const Routine> routines);

}  // namespace ringfold::detail::device
