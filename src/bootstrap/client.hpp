// A rank's side of the rendezvous.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/socket.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/hosting.hpp"
#include "bootstrap/protocol.hpp"

namespace ringfold::detail {

struct Venue {
  enum class Kind {
    master,      // Rank 0 opens it, perhaps after the others have started to look.
    unique_id,   // It was open before any rank knew of it.
    invitation,  // Likewise, and some of its addresses may lead elsewhere.
  };

  Kind kind = Kind::master;
  // Tried in turn.
  std::vector<SocketAddress> addresses;
  Token token{};
  // The server, if this rank must see it finish before going on, since the process may then exit.
  std::shared_ptr<HostedServer> hosted;
  // Set if the addresses and the token may be out of date. Valid until join_at() returns.
  std::function<void(Venue&)> look_again;
};

std::unique_ptr<Exchange> join_at(Venue venue, int rank, int size, const JoinOptions& options);

// Whether a ringfold rendezvous greets a caller at this address. Sends nothing to it.
bool rendezvous_answers(const SocketAddress& address);

}  // namespace ringfold::detail
