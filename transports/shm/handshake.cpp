#include "transports/shm/handshake.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "base/errors.hpp"
#include "base/system.hpp"

namespace ringfold::detail::shm {
namespace {

// The kernel limits the descriptors that one user has in flight.
constexpr std::ptrdiff_t kDialsAtOnce = 3;

// Beyond one for each peer, this many callers may stay silent. Then the oldest goes.
constexpr std::size_t kMostStrangers = 64;

// How often a rank makes sure that those whose calls it awaits are still there.
constexpr std::chrono::milliseconds kRollCall{300};

struct Hello {
  std::array<std::byte, 16> job_id;
  std::int32_t rank;
};

// A Hello with room for one descriptor.
struct Packet {
  Packet() {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;

  Hello hello{};
  iovec body{&hello, sizeof hello};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr header{};
};

Descriptor make_socket() {
  Descriptor made = Descriptor::open(
      [] { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (!made) fail_system("opening a Unix socket");
  return made;
}

// Applies bind or connect.
int with_name(decltype(&connect) call, const Descriptor& socket, std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name = name.substr(0, sizeof address.sun_path - 1);
  name.copy(address.sun_path + 1, name.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size()));
}

ucred credentials_of(const Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
    fail_system("reading a peer's credentials");
  }
  return peer;
}

pid_t own_users_process(const Descriptor& socket) {
  const ucred peer = credentials_of(socket);
  if (peer.uid != geteuid()) fail(ErrorCode::unsupported, "it runs as another user");
  return peer.pid;
}

// A higher rank dials a lower one and speaks first.
class Handshakes {
 public:
  Handshakes(const transport::Setup& setup, const Descriptor& memory,
             std::span<const transport::Peer> peers, const std::function<void(Greeted)>& welcome)
      : setup_(setup), memory_(memory), peers_(peers), welcome_(welcome), outcomes_(peers.size()) {}

  std::vector<std::string> run(const Listener& listener, Deadline deadline) {
    Deadline roll_call = deadline_after(kRollCall);
    while (std::count(outcomes_.begin(), outcomes_.end(), std::nullopt) != 0 &&
           Clock::now() < deadline) {
      const Deadline retry = dial_more() ? roll_call : deadline_after(std::chrono::milliseconds(1));
      await_and_serve(listener, std::min(deadline, retry));
      if (Clock::now() < roll_call) continue;
      call_the_roll();
      roll_call = deadline_after(kRollCall);
    }
    std::vector<std::string> failures;
    failures.reserve(outcomes_.size());
    for (const auto& outcome : outcomes_) failures.push_back(outcome.value_or("it did not answer"));
    return failures;
  }

 private:
  struct Pending {
    Descriptor socket;
    // Known from the start for a dialled peer, and from its hello for an accepted one.
    std::optional<std::size_t> index;
  };

  // Returns false if a peer's queue of calls is full.
  bool dial_more() {
    const auto dialled = [](const Pending& pending) { return pending.index.has_value(); };
    for (; next_dial_ < peers_.size() &&
           std::count_if(pending_.begin(), pending_.end(), dialled) < kDialsAtOnce;
         ++next_dial_) {
      if (peers_[next_dial_].rank > setup_.rank) continue;
      try {
        Descriptor socket = make_socket();
        if (with_name(connect, socket, peers_[next_dial_].address) != 0) {
          if (errno == EAGAIN) return false;
          fail_system("connecting to its Unix socket");
        }
        own_users_process(socket);
        say_hello(socket);
        pending_.push_back({std::move(socket), next_dial_});
      } catch (const Error& error) {
        outcomes_[next_dial_] = error.what();
      }
    }
    return true;
  }

  // A peer stops listening only once it needs no more answers, or has died.
  void call_the_roll() {
    for (std::size_t i = 0; i < peers_.size(); ++i) {
      if (outcomes_[i] || peers_[i].rank < setup_.rank) continue;
      if (with_name(connect, make_socket(), peers_[i].address) != 0 && errno == ECONNREFUSED) {
        outcomes_[i] = "it has ended, or given up";
      }
    }
  }

  // Any user of the host can call an abstract socket.
  void take_call(Descriptor socket) {
    if (credentials_of(socket).uid != geteuid()) return;
    pending_.push_back({std::move(socket), std::nullopt});
    if (pending_.size() <= peers_.size() + kMostStrangers) return;
    pending_.erase(std::ranges::find_if(pending_, [](const Pending& one) { return !one.index; }));
  }

  void await_and_serve(const Listener& listener, Deadline deadline) {
    if (std::count(outcomes_.begin(), outcomes_.end(), std::nullopt) == 0) return;
    std::vector<pollfd> events;
    events.reserve(pending_.size() + 1);
    for (const Pending& pending : pending_) events.push_back({pending.socket.get(), POLLIN, 0});
    events.push_back({listener.socket.get(), POLLIN, 0});
    if (::poll(events.data(), events.size(), poll_timeout(deadline)) <= 0) return;

    for (std::size_t i = 0; i < pending_.size(); ++i) {
      if (events[i].revents == 0) continue;
      try {
        hear_hello(pending_[i]);
      } catch (const Error& error) {
        if (const auto index = pending_[i].index) outcomes_[*index] = error.what();
      }
      pending_[i].socket.reset();
    }
    std::erase_if(pending_, [](const Pending& pending) { return !pending.socket; });

    if (events.back().revents == 0) return;
    Descriptor socket = Descriptor::open([&] {
      return accept4(listener.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    });
    if (socket) {
      take_call(std::move(socket));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      fail_system("accepting a rank of this host");
    }
  }

  void say_hello(const Descriptor& socket) const {
    Packet packet;
    packet.hello = {setup_.job_id, setup_.rank};
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int fd = memory_.get();
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    if (sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL) < 0) {
      fail_system("passing it a descriptor");
    }
  }

  void hear_hello(Pending& pending) {
    Packet packet;
    std::optional<ForkLock> no_fork(std::in_place);
    const ssize_t got = recvmsg(pending.socket.get(), &packet.header, MSG_CMSG_CLOEXEC);
    Descriptor memory;
    if (const cmsghdr* rights = got > 0 ? CMSG_FIRSTHDR(&packet.header) : nullptr;
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      // Padding leaves room for a second descriptor, which must not leak.
      for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        memory = Descriptor::open([fd] { return fd; });
      }
    }
    no_fork.reset();
    if (got != sizeof(Hello) || packet.hello.job_id != setup_.job_id) {
      fail(ErrorCode::peer_failed, "it refused the handshake");
    }

    const bool accepted = !pending.index;
    const auto peer = std::find_if(peers_.begin(), peers_.end(), [&](const transport::Peer& other) {
      return other.rank == packet.hello.rank;
    });
    const auto index = static_cast<std::size_t>(peer - peers_.begin());
    if (peer == peers_.end() || outcomes_[index] ||
        (accepted ? peer->rank < setup_.rank : index != pending.index)) {
      fail(ErrorCode::mismatch, "rank {} answered in its place", packet.hello.rank);
    }
    pending.index = index;
    const pid_t process = own_users_process(pending.socket);
    if (!memory) fail(ErrorCode::system, "its descriptor did not arrive; raise ulimit -n");
    if (accepted) say_hello(pending.socket);
    welcome_({index, std::move(pending.socket), std::move(memory), process});
    outcomes_[index] = "";
  }

  const transport::Setup& setup_;
  const Descriptor& memory_;
  std::span<const transport::Peer> peers_;
  const std::function<void(Greeted)>& welcome_;
  // Empty text for a success.
  std::vector<std::optional<std::string>> outcomes_;
  std::vector<Pending> pending_;
  std::size_t next_dial_ = 0;
};

}  // namespace

Listener::Listener() : socket(make_socket()) {
  std::array<std::uint64_t, 2> random{};
  fill_random(std::as_writable_bytes(std::span(random)));
  name = fmt::format("ringfold-{:016x}{:016x}", random[0], random[1]);
  if (with_name(bind, socket, name) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    fail_system("listening on a Unix socket");
  }
}

std::vector<std::string> greet_peers(const transport::Setup& setup, const Listener& listener,
                                     const Descriptor& memory,
                                     std::span<const transport::Peer> peers, Deadline deadline,
                                     const std::function<void(Greeted)>& welcome) {
  return Handshakes(setup, memory, peers, welcome).run(listener, deadline);
}

}  // namespace ringfold::detail::shm
