// Every transport: the descriptor wakes a sleeper when it should, and only then. Rank::wait() has
// no timeout to fall back on, so every other test checks the first half too.
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

// What is under way may wake a sleeper a few times, but not for ever.
void expect_quiet(Rank& me, const Condition& tried) {
  int wakes = 0;
  for (; me.sleep(tried, kMoment); me.transport().progress()) EXPECT(++wakes < 1000);
}

}  // namespace

TEST_CASE("a sleeper wakes for a message") {
  const std::size_t bytes = GENERATE(std::size_t{0}, kMaxMessageBytes);
  check_linked(2, [&](Rank& me) {
    // Rank 1 sleeps on a channel that the peer has yet to open.
    if (me.rank() == 0) std::this_thread::sleep_for(kMoment);
    const ChannelPtr channel = me.link().open(1);
    me.rank() == 0 ? send(me, *channel, {1, bytes}) : receive(me, *channel, {1, bytes});
    flush(me, *channel);
    me.meet_idle();
  });
}

TEST_CASE("a sleeper wakes for credit and for a flush") {
  const Sending how = GENERATE(Sending::plain, Sending::lent);
  const std::uint64_t count = GENERATE(1, 30);
  check_linked(2, [&](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    if (me.rank() == 1) std::this_thread::sleep_for(kMoment);
    for (std::uint64_t number = 0; number < count; ++number) {
      const Letter letter{number, kMaxMessageBytes};
      me.rank() == 0 ? send(me, *channel, letter, how) : receive(me, *channel, letter);
    }
    flush(me, *channel);
    me.meet_idle();
  });
}

TEST_CASE("trying one channel while armed does not use up the wake-up for another") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr awaited = me.link().open(1);
    const ChannelPtr other = me.link().open(2);
    if (me.rank() == 0) {
      await([&] { return me.shown_by(1) == 1; });
      send(me, *awaited, {1, 8});
      flush(me, *awaited);
      me.show(1);
    } else {
      const auto try_both = [&] {
        EXPECT(awaited->poll() == nullptr);
        me.show(1);
        await([&] { return me.shown_by(0) == 1; });
        return other->poll() != nullptr;
      };
      while (me.shown_by(0) == 0) EXPECT(me.sleep(try_both, kPatience));
      receive(me, *awaited, {1, 8});
    }
    me.meet_idle();
  });
}

TEST_CASE("no wake-up is lost in thousands of round trips") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    for (std::uint64_t number = 0; number < (long_run() ? 200000 : 3000); ++number) {
      if (me.rank() == 0) send(me, *channel, {number, 8});
      receive(me, *channel, {number, 8});
      if (me.rank() == 1) send(me, *channel, {number, 8});
    }
    flush(me, *channel);
  });
}

TEST_CASE("the descriptor is quiet on an idle link") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    exchange_letters(me, 1, 50);
    me.meet();
    expect_quiet(me, [&] { return !channel->flushed() || channel->poll() != nullptr; });
    EXPECT(!me.transport().progress());
    me.meet_idle();
  });
}

TEST_CASE("the descriptor is quiet under traffic that nobody wants yet") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr awaited = me.link().open(1);
    std::vector<ChannelPtr> unwanted;
    // Rank 1 leaves the first unread, closes the second and never opens the third.
    for (int id = 2; id < 5 - me.rank(); ++id) unwanted.push_back(me.link().open(id));
    if (me.rank() == 1) unwanted.pop_back();
    for (std::size_t i = 0; me.rank() == 0 && i < unwanted.size(); ++i) {
      try_send(*unwanted[i], {0, 8});
      try_send(*unwanted[i], {1, kMaxMessageBytes}, Sending::lent);
      try_send(*unwanted[i], {2, kMaxMessageBytes});
    }
    me.meet_idle();
    expect_quiet(me, [&] { return awaited->poll() != nullptr; });
    me.meet();
  });
}

TEST_CASE("the descriptor is quiet while a flush or credit waits for a peer that is away") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    if (me.rank() == 0) {
      fill(me, *channel, kMaxMessageBytes, Sending::lent);
      expect_quiet(me, [&] {
        channel->flushed();
        return channel->writable(kMaxMessageBytes);
      });
    }
    me.meet_idle();
  });
}

}  // namespace ringfold::test
