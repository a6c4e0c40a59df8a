// Lent and landing memory, which UCX uses directly, and getting it back from a peer that is
// stopped.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/ucx/pairs.hpp"

namespace ringfold::test {
namespace {

constexpr Letter kLarge{1, kMaxMessageBytes};

// As on an RDMA device, large payloads go by rendezvous.
void link_pair(Rank& me) {
  set_for_ucx("UCX_RNDV_THRESH", "16k");
  link_stoppably(me);
}

}  // namespace

TEST_CASE("a large payload goes from where it rests to where it lands", "[verbs]") {
  check_ucx(2, [](Rank& me) {
    link_pair(me);
    const ChannelPtr channel = me.link().open(1);
    std::vector<std::byte> memory(kLarge.bytes);
    // A receiver that is slow to ask gets a copy instead, so the ranks try until one is not.
    bool landed = false;
    for (int tries = 0; !landed; ++tries) {
      EXPECT(tries < 1000);
      if (me.rank() == 0) {
        me.wait([&] { return channel->writable(kLarge.bytes); });
        EXPECT(channel->reserve(kLarge.bytes, kLarge.contents()) == nullptr);
        channel->send(kLarge.envelope(), kLarge.contents(), kLarge.bytes, true);
        me.wait([&] { return channel->poll() != nullptr; });
        landed = channel->poll()->envelope[0] == 1;
        channel->release();
        continue;
      }
      const std::byte* payload = nullptr;
      me.wait([&] { return channel->poll() && (payload = channel->fetch(memory.data())); });
      EXPECT(kLarge.matches(payload));
      landed = payload == memory.data();
      channel->release();
      send(me, *channel, {landed ? 1U : 0U, 0});
    }
    flush(me, *channel);
    me.meet();
  });
}

TEST_CASE("a loan to a stopped peer is got back by cutting it off, and never arrives altered",
          "[verbs]") {
  check_ucx(2, [](Rank& me) {
    link_pair(me);
    const ChannelPtr channel = me.link().open(1);
    std::vector<std::byte> memory(kLarge.contents(), kLarge.contents() + kLarge.bytes);
    if (me.rank() == 0) {
      const Stopped peer(me);
      EXPECT(channel->writable(kLarge.bytes));
      channel->send(kLarge.envelope(), memory.data(), kLarge.bytes, true);
      channel->cancel();
      EXPECT(says(me.link().gone(), "was cut off"));
      std::fill(memory.begin(), memory.end(), std::byte{0});
    } else {
      std::raise(SIGSTOP);
      // try_receive() throws if the payload comes and differs.
      me.wait([&] { return !try_receive(*channel, kLarge) && !me.link().gone().empty(); });
    }
    me.meet();
  });
}

TEST_CASE("a landing that a stopped peer was to fill is not written after cancel") {
  check_ucx(2, [](Rank& me) {
    link_pair(me);
    const ChannelPtr channel = me.link().open(1);
    std::vector<std::byte> landing(kLarge.bytes);
    if (me.rank() == 0) {
      send(me, *channel, kLarge, Sending::lent);
      std::raise(SIGSTOP);
      flush(me, *channel);
    } else {
      me.wait([&] { return channel->poll() != nullptr; });
      channel->fetch(landing.data());
      const Stopped peer(me);
      channel->cancel();
      std::fill(landing.begin(), landing.end(), std::byte{1});
    }
    me.meet();
    me.try_for_a_moment([] { return false; });
    EXPECT(me.rank() == 0 || std::ranges::count(landing, std::byte{1}) == std::ssize(landing));
  });
}

TEST_CASE("a transport can be destroyed with sends under way to a stopped peer", "[verbs]") {
  check_ucx(2, [](Rank& me) {
    link_pair(me);
    if (me.rank() == 0) {
      const Stopped peer(me);
      for (std::uint64_t id = 0; id < 8; ++id) {
        const ChannelPtr channel = me.link().open(id);
        fill(me, *channel, id % 2 == 0 ? kMaxMessageBytes : 16000);
      }
      me.destroy();
    } else {
      std::raise(SIGSTOP);
      me.wait([&] { return !me.link().gone().empty(); });
    }
    me.meet_idle();
  });
}

}  // namespace ringfold::test
