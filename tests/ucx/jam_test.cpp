// Links that end while UCX's TCP has a backlog, to send or to read.
#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "tests/ucx/pairs.hpp"

namespace ringfold::test {
namespace {

void link_all(Rank& me) {
  set_for_ucx("UCX_TLS", "tcp");
  link_stoppably(me);
}

enum class Owner { ringfold, ucx };

// Only ringfold's are close-on-exec.
std::vector<int> connections_of(Owner owner) {
  std::vector<int> found;
  for (const int descriptor : open_descriptors()) {
    sockaddr_in peer{};
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        peer.sin_family == AF_INET && descriptor > STDERR_FILENO &&
        (fcntl(descriptor, F_GETFD) == FD_CLOEXEC) == (owner == Owner::ringfold)) {
      found.push_back(descriptor);
    }
  }
  EXPECT(!found.empty());
  return found;
}

// To the last byte, which UCX's own sends do only by chance.
void fill_to_the_brim(int socket) {
  const std::vector<char> bytes(64 << 10);
  constexpr int kFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
  for (bool took = true; std::exchange(took, false); std::this_thread::sleep_for(10 * kMoment)) {
    while (::send(socket, bytes.data(), bytes.size(), kFlags) > 0) took = true;
  }
}

// As a cut link does in the end, but at once.
void lose_link(Rank& me) {
  for (const int lifeline : connections_of(Owner::ringfold)) shutdown(lifeline, SHUT_RDWR);
  me.wait([&] { return !me.link().gone().empty(); });
}

}  // namespace

TEST_CASE("a link or its transport can end while a socket to a stopped peer is full") {
  const bool link_ends_first = GENERATE(true, false);
  const std::string failures = run_ucx(2, [&](Rank& me) {
    link_all(me);
    if (me.rank() == 1) std::raise(SIGSTOP);
    // What fills the socket is not fit to be read.
    const Stopped peer(me, SIGKILL);
    for (const int socket : connections_of(Owner::ucx)) fill_to_the_brim(socket);
    if (link_ends_first) lose_link(me);
    me.destroy();
  });
  CHECK(failures == "rank 1 died of signal 9\n");
}

TEST_CASE("a peer that was given up with a backlog may come back and leave", "[unsanitized]") {
  check_ucx(2, [](Rank& me) {
    // Freed memory is overwritten.
    mallopt(M_PERTURB, 0x5a);
    link_all(me);
    if (me.rank() == 0) {
      const Stopped peer(me);
      for (std::uint64_t id = 0; id < 16; ++id) fill(me, *me.link().open(id), kMaxMessageBytes);
      lose_link(me);
      // The backlog must not keep this rank awake.
      await([&] { return !me.sleep([] { return false; }, kMoment); });
    } else {
      std::raise(SIGSTOP);
      me.wait([&] { return !me.link().gone().empty(); });
      me.try_for_a_moment([] { return false; });
      me.destroy();
    }
    me.rank() == 0 ? me.meet() : me.meet_idle();
    if (me.rank() == 0) me.try_for_a_moment([] { return false; });
  });
}

TEST_CASE("a connection may be reset while both ends wait to hear that their letters came") {
  check_ucx(2, [](Rank& me) {
    link_all(me);
    const ChannelPtr channel = me.link().open(1);
    const auto send_and_ask = [&] {
      send(me, *channel, {0, 100});
      channel->flushed();
    };
    if (me.rank() == 0) {
      {
        const Stopped peer(me);
        send_and_ask();
      }
      std::raise(SIGSTOP);
      me.wait([&] { return !me.link().gone().empty(); });
      return;
    }
    std::raise(SIGSTOP);
    send_and_ask();
    {
      const Stopped peer(me);
      me.try_for_a_moment([] { return false; });
      const sockaddr nowhere{.sa_family = AF_UNSPEC};
      for (const int socket : connections_of(Owner::ucx)) {
        EXPECT(connect(socket, &nowhere, sizeof nowhere) == 0);
      }
    }
    _exit(0);
  });
}

TEST_CASE("a transport that ends leaves the program's own connections alone") {
  check_ucx(2, [](Rank& me) {
    link_all(me);
    std::array<int, 2> ends{};
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    epoll_event event{EPOLLIN, {}};
    EXPECT(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) == 0);
    me.destroy();
    EXPECT(::send(ends[0], "", 1, MSG_NOSIGNAL) == 1);
  });
}

}  // namespace ringfold::test
