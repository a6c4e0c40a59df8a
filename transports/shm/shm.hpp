// The shared-memory transport, for ranks on one host.
#pragma once

#include <memory>
#include <string>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// Small payloads travel inside a cache line and larger ones through a shared slot. Large payloads
// that are lent are read straight from the sender's memory, unless the kernel refuses. Those lent
// from allocate()'s memory are read where they lie, which needs no leave from the kernel.
// Throws if this machine cannot share memory by descriptor.
std::unique_ptr<transport::Transport> make_shm_transport(const transport::Setup& setup);

// Why this machine will not let one rank read another's memory; empty if nothing is known against
// it. A pair of ranks that is refused later goes back to slots.
std::string single_copy_obstacle();

}  // namespace ringfold::detail
