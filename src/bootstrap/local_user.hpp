// Loopback is open to every user of a host, so the rendezvous asks the kernel who is calling.
#pragma once

#include "base/descriptor.hpp"

namespace ringfold::detail {

enum class PeerUser {
  own,
  other,
  gone,
  // The connection is not over loopback, or this kernel does not tell.
  unknown,
};

// Who holds the other end of a TCP connection. That end must have been accepted, if it listened.
PeerUser user_of_peer(const Descriptor& connection);

}  // namespace ringfold::detail
