// Links that are not proved at start-up: what ucx promises beyond the conformance suite.
#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "base/socket.hpp"
#include "base/wire.hpp"
#include "tests/transports/cuts.hpp"
#include "tests/ucx/pairs.hpp"
#include "transports/ucx/protocol.hpp"

namespace ringfold::test {
namespace {

std::string_view await_gone(Rank& me, transport::Link& link) {
  me.wait([&] { return !link.gone().empty(); });
  return link.gone();
}

// A connection to a rank's listener for lifelines, on which nothing has been said.
struct Caller {
  explicit Caller(const std::string& address) {
    detail::WireReader reader(address);
    const std::string host(reader.text());
    const auto port = reader.value<std::uint16_t>();
    challenge = reader.value<detail::Nonce>();
    int error = 0;
    socket = start_connect(detail::SocketAddress::resolve(host, port)[0], error);
    await_event(POLLOUT);
  }

  void await_event(short event) const {
    pollfd watched{socket.get(), event, 0};
    EXPECT(::poll(&watched, 1, std::chrono::milliseconds(kPatience).count()) == 1);
  }

  bool is_admitted_by(const detail::Password& call) const {
    EXPECT(say(call, socket));
    await_event(POLLIN);
    return detail::IncomingPassword().hear(socket) == detail::IncomingPassword::Heard::whole;
  }

  detail::Nonce challenge{};
  detail::Descriptor socket;
};

detail::Password call_of(const transport::Setup& setup, const Caller& caller) {
  return detail::Doorkeeper(setup, detail::ucx::kMagic).call(0, caller.challenge);
}

}  // namespace

TEST_CASE("peers that are never used cost no descriptor and little memory") {
  constexpr int kPeers = 2000;
  check_ucx(1, [](Rank& me) {
    me.make();
    const std::string address = me.address_of(0);
    const auto subject = ucx();
    const auto many = subject.make({.size = kPeers + 1, .host_address = subject.host_address});
    std::vector<transport::Peer> peers;
    for (int peer = 1; peer <= kPeers; ++peer) peers.push_back({peer, address, false});

    const std::vector<int> descriptors = open_descriptors();
    const std::size_t heap = mallinfo2().uordblks;
    for (const auto& outcome : many->connect(peers, Clock::now() + kPatience)) {
      EXPECT(outcome.link->open(1)->poll() == nullptr && outcome.link->gone().empty());
    }
    many->progress();
    EXPECT(open_descriptors() == descriptors);
    EXPECT(mallinfo2().uordblks < heap + std::size_t{1024} * kPeers);
  });
}

TEST_CASE("an unused link connects rather than remember closed channels for ever") {
  check_ucx(2, [](Rank& me) {
    me.make();
    me.connect_to_all(Proof::none);
    me.meet_idle();
    if (me.rank() == 1) return;
    for (std::uint64_t id = 0; id < 2000; ++id) me.link().open(id);
    // Only a link that has tried to connect can know this.
    await_gone(me, me.link());
  });
}

TEST_CASE("a peer can connect, send and exit while this rank's program is busy elsewhere") {
  check_ucx(2, [](Rank& me) {
    me.make();
    me.connect_to_all(Proof::none);
    transport::Link& link = me.link();
    const Letter letter{1, 100000};
    if (me.rank() == 0) {
      const ChannelPtr unwanted = link.open(1);
      const ChannelPtr channel = link.open(2);
      me.meet_idle();
      send(me, *unwanted, letter);
      send(me, *channel, letter);
      flush(me, *channel);
      me.show(1);
      _exit(0);
    }
    link.open(1);
    me.meet_idle();
    await([&] { return me.shown_by(0) == 1; });
    link.expect();
    await_gone(me, link);
    const ChannelPtr channel = link.open(2);
    EXPECT(try_receive(*channel, letter));
  });
}

TEST_CASE("a peer that is killed is gone once expected, whether or not it had connected") {
  const bool connected = GENERATE(false, true);
  const std::string failures = run_ucx(2, [&](Rank& me) {
    me.make();
    me.connect_to_all(Proof::none);
    transport::Link& link = me.link();
    const ChannelPtr channel = link.open(1);
    if (connected) {
      send(me, *channel, {1, 8});
      receive(me, *channel, {1, 8});
    }
    me.show(getpid());
    me.meet();
    while (me.rank() == 0) pause();
    // Left to kill itself, it might first answer the call that follows.
    kill(me.shown_by(0), SIGKILL);
    link.expect();
    await_gone(me, link);
    send(me, *channel, {2, kMaxMessageBytes}, Sending::lent);
    // Else a call could succeed though its peer was never there.
    EXPECT(channel->flushed() == connected);
    expect(!link.may_be_alive(), link.gone(), __FILE__, __LINE__);
  });
  CHECK(failures == "rank 0 died of signal 9\n");
}

TEST_CASE("a rank of another job is turned away, and disturbs nothing") {
  const bool same_id = GENERATE(false, true);
  check_ucx(3, [&](Rank& me) {
    const bool foreign = me.rank() == 2;
    if (foreign) (same_id ? me.setup.secret.back() : me.setup.job_id.back()) ^= std::byte{1};
    me.make();
    me.connect_to_all(Proof::none);
    const int peer = foreign ? 0 : 1 - me.rank();
    const ChannelPtr channel = me.link(peer).open(1);
    if (foreign) {
      send(me, *channel, {9, 8});
      EXPECT(says(await_gone(me, me.link(0)), "no rank of this job answers"));
    }
    me.meet();
    if (!foreign) {
      EXPECT(me.link(2).gone().empty() && me.link(2).open(1)->poll() == nullptr);
      send(me, *channel, {1, 8});
      receive(me, *channel, {1, 8});
    }
    me.meet();
  });
}

TEST_CASE("strangers and a replayed call disturb no lifeline") {
  check_ucx(3, [](Rank& me) {
    me.make();
    std::vector<Caller> callers;
    if (me.rank() != 2) me.connect_to_all(Proof::none);
    if (me.rank() == 2) {
      for (int count = 0; count < 100; ++count) {
        const Caller& stranger = callers.emplace_back(me.address_of(0));
        if (count % 2 == 0) ::send(stranger.socket.get(), Letter{}.contents(), count, MSG_NOSIGNAL);
      }
      const detail::Password call = call_of(me.setup, callers.back());
      EXPECT(callers.emplace_back(me.address_of(0)).is_admitted_by(call));
      EXPECT(!Caller(me.address_of(0)).is_admitted_by(call));
    }
    me.meet_idle();
    if (me.rank() != 2) {
      const ChannelPtr channel = me.link().open(1);
      send(me, *channel, {1, 8});
      receive(me, *channel, {1, 8});
      flush(me, *channel);
      EXPECT(me.link(2).gone().empty());
    }
    me.meet_idle();
  });
}

TEST_CASE("a peer that runs, but never answers by UCX, is gone after the time for connecting") {
  check_ucx(2, [](Rank& me) {
    me.setup.connect_timeout = kMoment;
    me.make();
    if (me.rank() == 0) {
      me.connect_to_all(Proof::none);
      await([&] {
        me.transport().progress();
        return says(me.link().gone(), "answers by TCP, but not by UCX");
      });
    } else {
      const Caller caller(me.address_of(0));
      EXPECT(caller.is_admitted_by(call_of(me.setup, caller)));
      for (int knocks = 0; knocks < 2; ++knocks) {
        caller.await_event(POLLIN);
        detail::ucx::Signal signal{};
        EXPECT(::recv(caller.socket.get(), &signal, 1, 0) == 1 &&
               signal == detail::ucx::Signal::knock);
        signal = detail::ucx::Signal::answer;
        EXPECT(::send(caller.socket.get(), &signal, 1, MSG_NOSIGNAL) == 1);
      }
      caller.await_event(POLLIN);
    }
    me.meet_idle();
  });
}

TEST_CASE("a stopped peer is never gone, and one that is cut off soon is", "[netns]") {
  const std::string failures = run_stop_and_cut(ucx());
  INFO(failures);
  CHECK(failures.empty());
}

}  // namespace ringfold::test
