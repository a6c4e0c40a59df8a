#pragma once

#include <deque>
#include <map>
#include <string>

#include "base/descriptor.hpp"
#include "base/doorkeeper.hpp"
#include "base/pulse.hpp"
#include "ringfold/transport.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::detail::tcp {

class Line;

// A rank's listener: hands each connection to the line of the peer that made it, and drops all
// others, and a second from the same peer. It closes once no line awaits a call.
class Switchboard {
 public:
  // The epoll instance reports it with a null pointer.
  Switchboard(const transport::Setup& setup, const Descriptor& epoll);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;

  const transport::Setup& setup() const { return setup_; }
  const Address& address() const { return address_; }
  const Doorkeeper& doorkeeper() const { return doorkeeper_; }
  PulseWatch& pulses() { return pulses_; }

  void await_call(int peer, Line& line) { awaiting_[peer] = &line; }
  void forget(int peer) noexcept;

  // Takes the calls that have come, without waiting.
  void answer();

 private:
  struct Caller {
    Descriptor socket;
    IncomingPassword call;
  };

  bool settle(Caller& caller);
  void watch(int operation, const Descriptor& socket) const;

  transport::Setup setup_;
  const Descriptor& epoll_;
  Doorkeeper doorkeeper_;
  PulseWatch pulses_;
  Descriptor listener_;
  Address address_;
  std::map<int, Line*> awaiting_;
  // Their Password has not come yet.
  std::deque<Caller> callers_;
};

}  // namespace ringfold::detail::tcp
