// Start-up under a launcher that can pass a note: its first process opens a rendezvous on a free
// port, and publishes that with its addresses and a token.
#pragma once

#include <memory>
#include <string>

#include "bootstrap/exchange.hpp"
#include "bootstrap/noticeboard.hpp"

namespace ringfold::detail {

struct Launch {
  std::unique_ptr<Noticeboard> board;
  bool is_first = false;
  // The launcher says so, and the rendezvous then listens on loopback alone.
  bool one_host = false;
};

std::unique_ptr<Exchange> join_by_invitation(const Launch& launch, int rank, int size,
                                             const JoinOptions& options);

}  // namespace ringfold::detail
