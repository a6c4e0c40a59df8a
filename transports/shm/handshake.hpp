// Ranks of one host swap their segments' descriptors over Unix sockets. That this works is the
// proof that they can share memory.
#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail::shm {

// A socket in the abstract namespace, which leaves no file behind.
struct Listener {
  Listener();

  std::string name;
  Descriptor socket;
};

struct Greeted {
  // Of the peers given to greet_peers().
  std::size_t index = 0;
  Descriptor socket;
  Descriptor memory;
  pid_t process = 0;
};

// Calls `welcome` for each peer that proves to be of this job and this user, and returns for each
// peer why it was not welcomed, or nothing. An exception from `welcome` is such a reason.
std::vector<std::string> greet_peers(const transport::Setup& setup, const Listener& listener,
                                     const Descriptor& memory,
                                     std::span<const transport::Peer> peers, Deadline deadline,
                                     const std::function<void(Greeted)>& welcome);

}  // namespace ringfold::detail::shm
