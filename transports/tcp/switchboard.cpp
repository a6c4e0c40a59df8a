#include "transports/tcp/switchboard.hpp"

#include <sys/epoll.h>

#include <utility>

#include "base/errors.hpp"
#include "base/socket.hpp"
#include "transports/tcp/line.hpp"

namespace ringfold::detail::tcp {
namespace {

// Beyond one for each peer, this many callers may stay silent. Then the oldest goes.
constexpr std::size_t kMaxStrangers = 64;

// As many as the kernel queues by default. A flood of calls must not hold up the links for ever.
constexpr int kMaxCallsAtOnce = 4096;

}  // namespace

Switchboard::Switchboard(const transport::Setup& setup, const Descriptor& epoll)
    : setup_(setup),
      epoll_(epoll),
      doorkeeper_(setup, kMagic),
      pulses_(setup.link_timeout),
      listener_(listen_on(SocketAddress::resolve(setup.host_address, 0).front())),
      address_{doorkeeper_.challenge(), SocketAddress::of(listener_).to_string()} {
  pulses_.prepare(listener_);
  accept_only_speakers(listener_);
  watch(EPOLL_CTL_ADD, listener_);
}

void Switchboard::forget(int peer) noexcept {
  if (awaiting_.erase(peer) == 0 || !awaiting_.empty()) return;
  watch(EPOLL_CTL_DEL, listener_);
  // A forked child would otherwise go on taking calls.
  ::shutdown(listener_.get(), SHUT_RDWR);
  listener_.reset();
  for (const Caller& caller : callers_) watch(EPOLL_CTL_DEL, caller.socket);
  callers_.clear();
}

void Switchboard::answer() {
  const auto consider = [this](Caller caller) {
    if (settle(caller) || !listener_) return;
    watch(EPOLL_CTL_ADD, caller.socket);
    callers_.push_back(std::move(caller));
    if (callers_.size() <= awaiting_.size() + kMaxStrangers) return;
    watch(EPOLL_CTL_DEL, callers_.front().socket);
    callers_.pop_front();
  };
  for (Caller& caller : std::exchange(callers_, {})) {
    watch(EPOLL_CTL_DEL, caller.socket);
    consider(std::move(caller));
  }
  for (int calls = 0; listener_ && calls < kMaxCallsAtOnce; ++calls) {
    Descriptor socket = accept_from(listener_);
    if (!socket) return;
    consider({std::move(socket)});
  }
}

// Returns false while the caller has more to say.
bool Switchboard::settle(Caller& caller) {
  using Heard = IncomingPassword::Heard;
  const Heard heard = caller.call.hear(caller.socket);
  if (heard != Heard::whole) return heard == Heard::end;
  const Password& call = caller.call.password;
  const auto line = awaiting_.find(call.from);
  if (line != awaiting_.end() && doorkeeper_.accepts_call(call)) {
    line->second->take_call(std::move(caller.socket), doorkeeper_.reply_to(call));
  }
  return true;
}

// Closing a socket would not remove it while a forked child holds it too.
void Switchboard::watch(int operation, const Descriptor& socket) const {
  epoll_event event{EPOLLIN, {nullptr}};
  if (::epoll_ctl(epoll_.get(), operation, socket.get(), &event) != 0 &&
      operation == EPOLL_CTL_ADD) {
    fail_system("watching for TCP connections");
  }
}

}  // namespace ringfold::detail::tcp
