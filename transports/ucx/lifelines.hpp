// The TCP connections beside the endpoints. Their Password shows that a peer is alive and of this
// job before UCX is pointed at it, and their end tells at once that it is gone, which over RDMA
// takes UCX most of a minute.
#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/pulse.hpp"
#include "base/socket.hpp"
#include "transports/ucx/protocol.hpp"

namespace ringfold::detail::ucx {

class Lifelines {
 public:
  class Owner {
   public:
    virtual bool admits(int peer) const = 0;
    // Twice if both ranks dialled at once.
    virtual void on_greeted(int peer) = 0;
    virtual void on_knock_answered(int peer) = 0;
    // `how` follows "rank N". A silent peer may be alive.
    virtual void on_ended(int peer, std::string how, bool silent) = 0;

   protected:
    ~Owner() = default;
  };

  Lifelines(const transport::Setup& setup, Owner& owner);
  ~Lifelines();

  SocketAddress address() const { return SocketAddress::of(listener_); }
  const Nonce& challenge() const { return doorkeeper_.challenge(); }
  // Readable when serve() has work, except that it must also run now and then.
  int descriptor() const { return epoll_.get(); }

  void dial(int peer, const SocketAddress& address, const Nonce& challenge);
  // For a peer that has greeted.
  void knock(int peer);
  // Returns whether anything happened.
  bool serve();
  // Not from the owner's functions.
  void hang_up(int peer) noexcept;

 private:
  static constexpr int kStranger = -1;

  struct Line {
    Descriptor socket;
    int peer = kStranger;
    // Empty if the peer dialled.
    std::string dialled;
    bool connecting = false;
    Password call;
    IncomingPassword heard;
    bool greeted = false;
    Pulse pulse;
  };

  void accept_all();
  void watch(int operation, Line& line);
  void attend(Line& line);
  void judge_password(Line& line);
  void hear_signal(Line& line);
  bool check_pulses();
  void end(Line& line, int error);
  void close(Line& line) noexcept;

  const transport::Setup& setup_;
  Owner& owner_;
  Doorkeeper doorkeeper_;
  PulseWatch pulses_;
  // By rank: whether its one call has come.
  std::vector<bool> has_called_;
  Descriptor listener_;
  Descriptor epoll_;
  // Oldest first. One without a socket has ended.
  std::list<Line> lines_;
};

}  // namespace ringfold::detail::ucx
