// Every transport that allocates: payloads lent from such memory are read where they lie.
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/transports/allocated.hpp"

namespace ringfold::test {

TEST_CASE("every receiver sees the sender's own memory, which is on loan until it releases") {
  check_allocating(4, [](Rank& me) {
    const Letter first{1, kLargeBytes};
    const Letter second{2, kLargeBytes};
    if (me.rank() != 0) {
      const ChannelPtr channel = me.link(0).open(1);
      const std::byte* seen = borrow(me, *channel, first);
      EXPECT(first.matches(seen));
      me.meet_idle();
      me.meet_idle();
      EXPECT(second.matches(seen) && channel->intact());
      return channel->release();
    }
    std::byte* memory = me.transport().allocate(kLargeBytes);
    std::memcpy(memory, first.contents(), kLargeBytes);
    std::vector<ChannelPtr> channels;
    for (int peer = 1; peer < me.setup.size; ++peer) {
      Channel& channel = *channels.emplace_back(me.link(peer).open(1));
      EXPECT(channel.writable(kLargeBytes) && channel.reserve(kLargeBytes, memory) == nullptr);
      channel.send(first.envelope(), memory, kLargeBytes, true);
    }
    me.meet_idle();
    for (const ChannelPtr& channel : channels) EXPECT(!channel->flushed());
    std::memcpy(memory, second.contents(), kLargeBytes);
    me.meet_idle();
    for (const ChannelPtr& channel : channels) flush(me, *channel);
  });
}

TEST_CASE("any part of any allocation can be lent, in between other messages") {
  constexpr std::size_t kBytes = kMaxMessageBytes + 8192;
  check_allocating(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    std::vector<std::byte*> blocks(7);
    for (std::byte*& block : blocks) block = me.transport().allocate(kBytes);
    std::mt19937_64 random(seed());
    for (std::uint64_t number = 0; number < 600; ++number) {
      const Letter letter{number, 1 + random() % (kMaxMessageBytes >> random() % 14)};
      const std::size_t last = kBytes - letter.bytes;
      const std::size_t offset = number % 5 == 0 ? last : random() % last;
      const bool allocated = random() % 2 == 0;
      if (number % blocks.size() == 0) flush(me, *channel);
      if (me.rank() == 0 && allocated) {
        lend(me, *channel, letter, blocks[number % blocks.size()] + offset);
      } else if (me.rank() == 0) {
        send(me, *channel, letter, static_cast<Sending>(number % 4));
      } else {
        me.wait([&] { return channel->poll() != nullptr; });
        EXPECT(allocated || !channel->poll()->borrowed);
        EXPECT(!allocated || letter.bytes < kLargeBytes || channel->poll()->borrowed);
        receive(me, *channel, letter);
      }
    }
    flush(me, *channel);
  });
}

TEST_CASE("allocated memory that is sent but not lent may change at once") {
  check_allocating(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    const Letter letter{1, kLargeBytes};
    std::byte* memory = me.transport().allocate(letter.bytes);
    std::memcpy(memory, letter.contents(), letter.bytes);
    EXPECT(channel->writable(letter.bytes));
    channel->send(letter.envelope(), memory, letter.bytes, false);
    std::memset(memory, 0, letter.bytes);
    me.meet();
    receive(me, *channel, letter);
  });
}

TEST_CASE("a borrowed message outlasts its memory, and is not intact once cancelled") {
  enum class Ending { cancel, close, destroy };
  const Ending ending = GENERATE(Ending::cancel, Ending::close, Ending::destroy);
  const bool polled_before = GENERATE(false, true);
  check_all([&](const Subject& subject, Ranks kind) {
    if (!subject.allocates) return std::string();
    return run_unconnected(subject, 2, kind, [&](Rank& me) {
      me.make();
      me.connect_to_all();
      const Letter letter{1, kLargeBytes};
      ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        std::byte* memory = me.transport().allocate(letter.bytes);
        lend(me, *channel, letter, memory);
        me.meet_idle();
        ending == Ending::cancel ? channel->cancel() : channel.reset();
        ending == Ending::destroy ? me.destroy() : me.transport().deallocate(memory, letter.bytes);
        me.meet_idle();
      } else {
        if (polled_before)
          EXPECT(letter.matches(borrow(me, *channel, letter)) && channel->intact());
        me.meet_idle();
        me.meet_idle();
        EXPECT(!letter.matches(borrow(me, *channel, letter)));
        EXPECT(!channel->intact());
      }
      me.meet_idle();
    });
  });
}

TEST_CASE("a read that races with a cancel is either right or not intact") {
  check_allocating_processes(2, [](Rank& me) {
    std::byte* memory = me.transport().allocate(kLargeBytes);
    for (std::uint64_t id = 1; id <= 100; ++id) {
      const Letter letter{id, kLargeBytes};
      const ChannelPtr channel = me.link().open(id);
      if (me.rank() == 0) {
        lend(me, *channel, letter, memory);
        await([&] { return me.shown_by(1) == static_cast<int>(id); });
        channel->cancel();
        std::memset(memory, 0, letter.bytes);
        continue;
      }
      const std::byte* seen = borrow(me, *channel, letter);
      me.show(static_cast<int>(id));
      const Clock::time_point deadline = Clock::now() + kPatience;
      while (letter.matches(seen) && channel->intact()) EXPECT(Clock::now() < deadline);
      EXPECT(!channel->intact());
    }
  });
}

TEST_CASE("borrowed messages can be read after their sender exits or is killed") {
  const bool killed = GENERATE(false, true);
  check_all([&](const Subject& subject, Ranks kind) {
    if (!subject.allocates || kind == Ranks::threads) return std::string();
    const std::string failures = run_unconnected(subject, 2, kind, [&](Rank& me) {
      me.make();
      me.connect_to_all();
      const Letter letters[] = {{1, kLargeBytes}, {2, kLargeBytes}};
      const ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        for (const Letter& letter : letters) {
          lend(me, *channel, letter, me.transport().allocate(letter.bytes));
        }
        me.meet_idle();
        if (killed) std::raise(SIGKILL);
        _exit(0);
      }
      // One is held as the sender goes, and the other is first seen afterwards.
      borrow(me, *channel, letters[0]);
      me.meet_idle();
      me.wait([&] { return !me.link().gone().empty(); });
      for (const Letter& letter : letters) receive(me, *channel, letter);
    });
    return failures == (killed ? "rank 0 died of signal 9\n" : "") ? "" : "got: " + failures;
  });
}

}  // namespace ringfold::test
