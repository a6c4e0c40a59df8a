// This host's own addresses. Nothing here sends a packet or looks up a name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/socket.hpp"

namespace ringfold::detail {

// Nothing unless the text is a numeric address, which may be in brackets.
std::optional<SocketAddress> parse_address(const std::string& text, std::uint16_t port = 0);

// Of an interface given by name or by numeric address. Throws, listing those that exist, if there
// is none.
SocketAddress interface_address(const std::string& name);

// Of the interface with the default route, or else the first that is up, or else loopback.
SocketAddress default_address();

// All that another host might reach, default_address() first.
std::vector<SocketAddress> outside_addresses();

bool is_own_address(const SocketAddress& address);

// Those of 127.0.0.1 and ::1 that exist, in that order; never empty.
std::vector<SocketAddress> loopback_addresses(std::uint16_t port = 0);

// Stands for all addresses, of both families where IPv6 exists.
SocketAddress wildcard_address(std::uint16_t port = 0);

}  // namespace ringfold::detail
