// Every transport: links that start-up did not prove, and which may connect only on first use.
#include <unistd.h>

#include <csignal>

#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

std::string run_unproved(const Subject& subject, int size, Ranks kind, const Body& body) {
  return run_unconnected(subject, size, kind, [&](Rank& me) {
    me.make();
    me.connect_to_all(Proof::none);
    me.meet_idle();
    body(me);
  });
}

}  // namespace

TEST_CASE("an unproved link works whichever end uses it first, or if both do at once") {
  const int first = GENERATE(0, 1, -1);
  check_all([&](const Subject& subject, Ranks kind) {
    return run_unproved(subject, 2, kind, [&](Rank& me) {
      const ChannelPtr channel = me.link().open(9);
      const bool starts = first < 0 || first == me.rank();
      if (starts) send(me, *channel, {1, 70000}, Sending::lent);
      receive(me, *channel, {1, 70000});
      if (!starts) send(me, *channel, {1, 70000});
      exchange_letters(me, 3, 100);
      me.meet();
    });
  });
}

TEST_CASE("all unproved links of a mesh can be used at once") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_unproved(subject, 8, kind, [](Rank& me) {
      std::vector<ChannelPtr> channels;
      for (int step = 1; step < 8; ++step) {
        channels.push_back(me.link((me.rank() + step) % 8).open(1));
        send(me, *channels.back(), {static_cast<std::uint64_t>(step), 100});
      }
      for (std::uint64_t step = 1; step < 8; ++step) {
        receive(me, *channels[step - 1], {8 - step, 100});
      }
      me.meet();
    });
  });
}

TEST_CASE("what was flushed on an unproved link survives the sender's exit") {
  const bool answers = GENERATE(false, true);
  check_all([&](const Subject& subject, Ranks kind) {
    return run_unproved(subject, 2, kind, [&](Rank& me) {
      ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        send(me, *channel, {1, 8});
        // A transport may need its peer's help to connect.
        me.show(me.try_for_a_moment([&] { return channel->flushed(); }) ? 1 : 0);
        channel.reset();
        me.destroy();
      }
      me.meet_idle();
      if (me.rank() == 0) return;
      if (answers) try_send(*channel, {2, 8});
      me.link().expect();
      me.wait([&] { return !me.link().gone().empty(); });
      EXPECT(me.shown_by(0) == 0 || channel->poll() != nullptr);
    });
  });
}

TEST_CASE("a peer that is expected on an unproved link is missed, whenever it dies") {
  const bool dies_first = GENERATE(false, true);
  check_all([&](const Subject& subject, Ranks kind) {
    if (kind == Ranks::threads) return std::string();
    const std::string failures = run_unproved(subject, 2, kind, [&](Rank& me) {
      if (me.rank() == 0) {
        await([&] { return me.shown_by(1) == 1; });
        std::raise(SIGKILL);
      }
      if (dies_first) me.show(1);
      me.try_for_a_moment([] { return false; });
      me.link().expect();
      me.try_for_a_moment([] { return false; });
      EXPECT(dies_first || me.link().gone().empty());
      me.show(1);
      me.wait([&] { return !me.link().gone().empty(); });
    });
    return failures == "rank 0 died of signal 9\n" ? "" : "not just the kill: " + failures;
  });
}

}  // namespace ringfold::test
