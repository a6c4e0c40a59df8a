// Links that are not proved at start-up: what ucx promises beyond the conformance suite.
#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "tests/ucx/pairs.hpp"

namespace ringfold::test {
namespace {

std::string_view await_gone(Rank& me, transport::Link& link) {
  me.wait([&] { return !link.gone().empty(); });
  return link.gone();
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
    me.meet();
    if (me.rank() == 0) std::raise(SIGKILL);
    link.expect();
    await_gone(me, link);
    send(me, *channel, {2, kMaxMessageBytes}, Sending::lent);
    // Else a call could succeed though its peer was never there.
    EXPECT(channel->flushed() == connected);
  });
  CHECK(failures == "rank 0 died of signal 9\n");
}

TEST_CASE("a rank of another job is turned away, and disturbs nothing") {
  check_ucx(3, [](Rank& me) {
    const bool foreign = me.rank() == 2;
    if (foreign) me.setup.job_id.back() ^= std::byte{1};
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

TEST_CASE("a peer that never answers is gone after the time allowed for connecting") {
  check_ucx(2, [](Rank& me) {
    me.setup.connect_timeout = kMoment;
    me.make();
    if (me.rank() == 0) {
      me.connect_to_all(Proof::none);
      transport::Link& link = me.link();
      link.expect();
      await([&] {
        me.transport().progress();
        return says(link.gone(), "has not answered in time");
      });
    }
    me.meet_idle();
  });
}

}  // namespace ringfold::test
