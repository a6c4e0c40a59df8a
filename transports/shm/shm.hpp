// The shared-memory transport, for ranks on one host.
#pragma once

#include <memory>
#include <string>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// Whether a receiver reads large blocks straight from the sender's memory, where the kernel lets
// it. `automatic` does so while that measures faster than staging.
enum class SingleCopy { automatic, on, off };

// Throws if this machine cannot share memory by descriptor.
std::unique_ptr<transport::Transport> make_shm_transport(const transport::Setup& setup,
                                                         SingleCopy single_copy);

// Why this machine will not let one rank read another's memory; empty if nothing is known against
// it. Each pair of ranks also tries it at start-up.
std::string single_copy_obstacle();

}  // namespace ringfold::detail
