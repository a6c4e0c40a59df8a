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
#include "base/socket.hpp"
#include "transports/tcp/link.hpp"
#include "transports/tcp/mesh.hpp"

namespace ringfold::detail {
namespace tcp {
namespace {

// While the engine waits on one link only, this many rounds read it without a look at the others.
constexpr int kMaxDirectRounds = 15;

constexpr std::chrono::milliseconds kLinger{500};

class TcpTransport final : public transport::Transport {
 public:
  explicit TcpTransport(const transport::Setup& setup)
      : setup_(setup),
        listener_(listen_on(SocketAddress::resolve(setup.host_address, 0).front())),
        address_(SocketAddress::of(listener_).to_string()) {
    hub_.epoll.reset(::epoll_create1(EPOLL_CLOEXEC));
    if (!hub_.epoll) fail_system("epoll_create1");
  }

  ~TcpTransport() override {
    try {
      linger();
    } catch (const std::exception&) {
      // Nobody is left to tell. The peers see their connections close.
    }
  }

  std::string address() const override { return address_; }

  std::vector<transport::Connection> connect(std::span<const transport::Peer> peers,
                                             Deadline deadline) override {
    const Descriptor listener = std::move(listener_);
    std::vector<transport::Connection> connections;
    for (Greeted& greeted : connect_mesh(setup_, listener, peers, deadline)) {
      TcpLink* link = nullptr;
      if (greeted.socket) {
        link =
            links_.emplace_back(std::make_unique<TcpLink>(std::move(greeted.socket), hub_)).get();
      }
      connections.push_back({link, std::move(greeted.failure)});
    }
    events_.resize(links_.size());
    return connections;
  }

  bool progress() override {
    TcpLink* const awaited = std::exchange(hub_.awaited, nullptr);
    const bool several = std::exchange(hub_.several_awaited, false);
    // Asking epoll first would put a second system call between a message and its receiver.
    if (awaited != nullptr && !several && hub_.links_awaiting_room == 0 &&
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
    // Polls made while armed say nothing about what the engine waits for.
    hub_.awaited = nullptr;
    hub_.several_awaited = false;
  }

 private:
  bool serve_ready(bool (TcpLink::*read)()) {
    if (links_.empty()) return false;
    const int ready =
        ::epoll_wait(hub_.epoll.get(), events_.data(), static_cast<int>(events_.size()), 0);
    if (ready < 0 && errno != EINTR) fail_system("epoll_wait");
    bool moved = false;
    for (int i = 0; i < ready; ++i) {
      const std::uint32_t events = events_[i].events;
      TcpLink& link = *static_cast<TcpLink*>(events_[i].data.ptr);
      if ((events & EPOLLOUT) != 0) moved |= link.write();
      if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
        while (link.read_on()) moved = true;
      } else if ((events & EPOLLIN) != 0) {
        moved |= (link.*read)();
      }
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

  transport::Setup setup_;
  Descriptor listener_;
  std::string address_;
  Hub hub_;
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
