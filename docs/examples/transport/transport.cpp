// A worked example of a transport: Unix sockets, for ranks of one host. This file connects the
// ranks and wakes the engine; link.cpp moves the messages.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "link.hpp"

namespace example {
namespace {

using Clock = std::chrono::steady_clock;

struct Hello {
  std::array<std::byte, 16> job_id{};
  int rank = -1;
};

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

Descriptor new_socket() {
  return Descriptor(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

bool readable(const Descriptor& socket, Clock::time_point deadline) {
  for (pollfd watched{socket.get(), POLLIN, 0};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const int ready = poll(&watched, 1, static_cast<int>(std::max<long>(left.count(), 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Any user of the host can call. Across a network, prove Setup::secret instead.
bool is_own_user(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

class Transport final : public rt::Transport {
 public:
  explicit Transport(const rt::Setup& setup)
      : hello_{setup.job_id, setup.rank},
        listener_(new_socket()),
        epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {
    // With no name given, the kernel makes one up that leaves no file behind.
    const sockaddr unnamed{AF_UNIX, {}};
    checked(bind(listener_.get(), &unnamed, sizeof unnamed.sa_family), "bind");
    checked(listen(listener_.get(), SOMAXCONN), "listen");
  }

  std::string address() const override {
    sockaddr_un name{};
    socklen_t size = sizeof name;
    checked(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &size), "getsockname");
    return {name.sun_path, size - sizeof name.sun_family};
  }

  // The higher rank of a pair dials. It connects to all peers at once, which is always allowed.
  std::vector<rt::Connection> connect(std::span<const rt::Peer> peers,
                                      Clock::time_point deadline) override {
    std::map<int, Descriptor> sockets;
    for (const rt::Peer& peer : peers) {
      if (peer.rank < hello_.rank) sockets[peer.rank] = dial(peer.address);
    }
    while (sockets.size() < peers.size() && readable(listener_, deadline)) {
      Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      const int rank = hear_hello(caller, deadline);
      if (rank > hello_.rank && say_hello(caller)) sockets[rank] = std::move(caller);
    }
    listener_ = Descriptor();

    std::vector<rt::Connection> connections;
    for (const rt::Peer& peer : peers) {
      Descriptor& socket = sockets[peer.rank];
      if (peer.rank < hello_.rank ? hear_hello(socket, deadline) == peer.rank : socket.get() >= 0) {
        connections.push_back({&links_.emplace_back(std::move(socket), epoll_.get()), ""});
      } else {
        connections.push_back({nullptr, "it did not answer on a Unix socket of this host"});
      }
    }
    return connections;
  }

  bool progress() override {
    events_.resize(links_.size() + 1);
    const int ready = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), 0);
    for (int i = 0; i < ready; ++i) static_cast<Link*>(events_[i].data.ptr)->pump();
    return ready > 0;
  }

  int descriptor() const override { return epoll_.get(); }
  bool arm() override { return !progress(); }
  void disarm() override { progress(); }

 private:
  Descriptor dial(const std::string& address) const {
    sockaddr_un name{AF_UNIX, {}};
    const auto size = static_cast<socklen_t>(sizeof name.sun_family +
                                             address.copy(name.sun_path, sizeof name.sun_path));
    Descriptor socket = new_socket();
    const bool connected = ::connect(socket.get(), reinterpret_cast<sockaddr*>(&name), size) == 0;
    return connected && say_hello(socket) ? std::move(socket) : Descriptor();
  }

  bool say_hello(const Descriptor& socket) const {
    return send(socket.get(), &hello_, sizeof hello_, MSG_NOSIGNAL) == sizeof hello_;
  }

  // The rank at the other end, or -1 unless it is of this user and job.
  int hear_hello(const Descriptor& socket, Clock::time_point deadline) const {
    Hello theirs;
    const bool heard = is_own_user(socket) && readable(socket, deadline) &&
                       recv(socket.get(), &theirs, sizeof theirs, MSG_DONTWAIT) == sizeof theirs;
    return heard && theirs.job_id == hello_.job_id ? theirs.rank : -1;
  }

  Hello hello_;
  Descriptor listener_;
  Descriptor epoll_;
  std::deque<Link> links_;
  std::vector<epoll_event> events_;
};

std::unique_ptr<rt::Transport> make(const rt::Setup& setup) {
  return std::make_unique<Transport>(setup);
}

}  // namespace
}  // namespace example

extern "C" RINGFOLD_API const ringfold::transport::Module ringfold_transport_module{
    .summary = "Unix sockets, within one host", .make = example::make};
