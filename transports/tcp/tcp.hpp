// The TCP transport: one non-blocking connection for each pair of ranks.
#pragma once

#include <memory>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// Listens on setup.host_address until all peers have connected. Throws if it cannot.
std::unique_ptr<transport::Transport> make_tcp_transport(const transport::Setup& setup);

}  // namespace ringfold::detail
