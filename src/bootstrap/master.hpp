// Start-up at an address that all ranks know beforehand, where rank 0 hosts the rendezvous.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "bootstrap/exchange.hpp"
#include "bootstrap/protocol.hpp"

namespace ringfold::detail {

// Rank 0 listens on loopback if `host` is "localhost" or a numeric loopback address. Otherwise it
// listens on all addresses, since a host's own name may map to loopback there.
std::unique_ptr<Exchange> join_at_master(const std::string& host, std::uint16_t port, int rank,
                                         int size, const JoinOptions& options,
                                         const Token& token = {});

}  // namespace ringfold::detail
