#include "transports/tcp/tcp.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "base/errors.hpp"
#include "transports/tcp/link.hpp"
#include "transports/tcp/switchboard.hpp"

namespace ringfold::detail {
namespace tcp {
namespace {

// While the engine waits on one link only, this many rounds read it without a look at the others.
constexpr int kMaxDirectRounds = 15;

// At start-up, a rank that has not been called by then calls itself, and so learns of a death.
constexpr std::chrono::milliseconds kCallPatience{300};

constexpr std::chrono::milliseconds kLinger{500};

Descriptor make_epoll() {
  Descriptor epoll = Descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll) fail_system("epoll_create1");
  return epoll;
}

class TcpTransport final : public transport::Transport {
 public:
  explicit TcpTransport(const transport::Setup& setup)
      : hub_{.epoll = make_epoll()}, switchboard_(setup, hub_.epoll) {}

  ~TcpTransport() override {
    try {
      linger();
    } catch (const std::exception&) {
      // Nobody is left to tell. The peers see their connections close.
    }
  }

  std::string address() const override { return switchboard_.address().pack(); }

  std::vector<transport::Connection> connect(std::span<const transport::Peer> peers,
                                             Deadline deadline) override {
    for (const transport::Peer& peer : peers) {
      links_.push_back(std::make_unique<TcpLink>(peer, switchboard_, hub_));
    }
    // Room for two sockets a link, and the switchboard.
    events_.resize(2 * links_.size() + 1);
    prove(peers, deadline);

    std::vector<transport::Connection> connections;
    for (std::size_t i = 0; i < peers.size(); ++i) {
      TcpLink& link = *links_[i];
      if (peers[i].prove && !link.established()) {
        link.end(
            dials(peers[i])
                ? fmt::format("did not answer at {} in time", link.peers_listener())
                : fmt::format("did not connect to {} in time", switchboard_.address().listener),
            true);
      }
      const bool works = !peers[i].prove || link.has_greeted();
      connections.push_back({works ? &link : nullptr, works ? "" : std::string(link.gone())});
    }
    return connections;
  }

  bool progress() override {
    TcpLink* const awaited = std::exchange(hub_.awaited, nullptr);
    const bool several = std::exchange(hub_.several_awaited, false);
    // Asking epoll first would put a second system call between a message and its receiver.
    if (awaited != nullptr && awaited->established() && !several && hub_.links_awaiting_room == 0 &&
        (links_.size() == 1 || ++direct_rounds_ <= kMaxDirectRounds)) {
      if (awaited->read_on()) return true;
      awaited->anticipate_flush();
      return false;
    }
    direct_rounds_ = 0;
    return serve_ready(&TcpLink::read_on);
  }

  int descriptor() const override { return hub_.epoll.get(); }

  bool arm() override {
    const bool moved = serve_ready(&TcpLink::read_on);
    hub_.armed = true;
    return !moved;
  }

  void disarm() override {
    hub_.armed = false;
    for (const auto& link : links_) link->forget_flushes();
    // The engine has not yet had its chance to fetch a payload at which arm() paused.
    serve_ready(&TcpLink::read);
    check_pulses();
    // Polls made while armed say nothing about what the engine waits for.
    hub_.awaited = nullptr;
    hub_.several_awaited = false;
  }

 private:
  // At start-up only one of a pair dials, so that they share a socket.
  bool dials(const transport::Peer& peer) const { return peer.rank < switchboard_.setup().rank; }

  void prove(std::span<const transport::Peer> peers, Deadline deadline) {
    const Deadline impatient = deadline_after(kCallPatience);
    for (;;) {
      const Deadline now = Clock::now();
      bool decided = true;
      for (std::size_t i = 0; i < peers.size(); ++i) {
        if (!peers[i].prove) continue;
        TcpLink& link = *links_[i];
        if (dials(peers[i]) || now >= impatient) link.expect();
        decided &= link.established() || !link.gone().empty();
      }
      if (decided || now >= deadline) return;
      pollfd watched{descriptor(), POLLIN};
      ::poll(&watched, 1, poll_timeout(std::min(deadline, now + kCallPatience / 3)));
      serve_ready(&TcpLink::read_on);
      check_pulses();
    }
  }

  void check_pulses() {
    if (!switchboard_.pulses().round_due()) return;
    for (const auto& link : links_) link->check_pulse();
  }

  bool serve_ready(bool (TcpLink::*read)()) {
    if (links_.empty()) return false;
    const int ready =
        ::epoll_wait(hub_.epoll.get(), events_.data(), static_cast<int>(events_.size()), 0);
    if (ready < 0 && errno != EINTR) fail_system("epoll_wait");
    bool moved = false;
    bool called = false;
    for (int i = 0; i < ready; ++i) {
      auto* link = static_cast<TcpLink*>(events_[i].data.ptr);
      called |= link == nullptr;
      if (link != nullptr) moved |= serve(*link, events_[i].events, read);
    }
    if (called) switchboard_.answer();
    return moved || called;
  }

  static bool serve(TcpLink& link, std::uint32_t events, bool (TcpLink::*read)()) {
    bool moved = link.go_on_dialling();
    if ((events & (EPOLLOUT | EPOLLERR)) != 0) moved |= link.write();
    if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
      while (link.read_on()) moved = true;
    } else if ((events & EPOLLIN) != 0) {
      moved |= (link.*read)();
    }
    return moved;
  }

  // A closed socket answers the peer's next packet with a reset and retransmits nothing more, so
  // it stays open a little for what the network may have lost. No event tells of an
  // acknowledgement.
  void linger() {
    const Deadline deadline = deadline_after(kLinger);
    const auto acknowledged = [](const auto& link) { return link->acknowledged(); };
    while (!std::all_of(links_.begin(), links_.end(), acknowledged) && Clock::now() < deadline) {
      pollfd watched{descriptor(), POLLIN};
      ::poll(&watched, 1, 1);
      serve_ready(&TcpLink::read_on);
    }
  }

  Hub hub_;
  Switchboard switchboard_;
  std::vector<std::unique_ptr<TcpLink>> links_;
  std::vector<epoll_event> events_;
  int direct_rounds_ = 0;
};

}  // namespace
}  // namespace tcp

std::unique_ptr<transport::Transport> make_tcp_transport(const transport::Setup& setup) {
  return std::make_unique<tcp::TcpTransport>(setup);
}

}  // namespace ringfold::detail
