// Makes one connection to each peer, all at the same time.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail::tcp {

// A socket on which Hellos have been exchanged, or why there is none, to follow "rank N".
struct Greeted {
  Descriptor socket;
  std::string failure;
};

// Dials the lower ranks, whose addresses are "host:port", and accepts the higher ones. Returns an
// outcome for each peer, in order, by the deadline. Other connections to the listener are dropped.
std::vector<Greeted> connect_mesh(const transport::Setup& setup, const Descriptor& listener,
                                  std::span<const transport::Peer> peers, Deadline deadline);

}  // namespace ringfold::detail::tcp
