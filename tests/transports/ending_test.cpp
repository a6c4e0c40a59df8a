// Every transport: cancelling, closing, and peers that leave or die.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/support/stage.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

void await_gone(Rank& me) {
  me.wait([&] { return !me.link().gone().empty(); });
}

// Rank 0 ends in its own way, so nobody stays for the other.
std::string run_to_the_end(const Subject& subject, Ranks kind, const Body& body) {
  return run_unconnected(subject, 2, kind, [&](Rank& me) {
    me.make();
    me.connect_to_all();
    me.meet_idle();
    body(me);
  });
}

// A thread cannot exit, nor can a process of a stage, so it takes its transport down instead.
void leave(Rank& me, Ranks kind, ChannelPtr& channel) {
  if (kind == Ranks::processes && stage == nullptr) _exit(0);
  channel.reset();
  me.destroy();
}

}  // namespace

TEST_CASE("a landing is not written after cancel, and other channels go on") {
  constexpr std::uint64_t kChannels = 12;
  check_linked(2, [](Rank& me) {
    std::vector<ChannelPtr> channels;
    for (std::uint64_t id = 0; id < kChannels; ++id) channels.push_back(me.link().open(id));
    std::vector<std::byte> landing(kMaxMessageBytes);
    // More than a link holds, and the sender stays away, so that some payload is caught halfway.
    for (const ChannelPtr& channel : channels) {
      for (std::uint64_t number = 0; me.rank() == 0 && number < kMinCredit; ++number) {
        send(me, *channel, {number, kMaxMessageBytes}, Sending::lent);
      }
    }
    me.meet_idle();
    for (std::uint64_t id = 0; me.rank() == 1 && id < kChannels; ++id) {
      Channel& channel = *channels[id];
      const auto take_one = [&] {
        const transport::Message* message = channel.poll();
        return message && (message->data || channel.fetch(landing.data()));
      };
      int taken = 0;
      for (; taken < kMinCredit && me.try_for_a_moment(take_one); ++taken) channel.release();
      if (taken < kMinCredit) break;
    }
    if (me.rank() == 1) {
      for (const ChannelPtr& channel : channels) channel->cancel();
      std::fill(landing.begin(), landing.end(), std::byte{1});
    }
    me.meet_idle();
    exchange_letters(me, 1, 100);
    EXPECT(me.rank() == 0 ||
           std::count(landing.begin(), landing.end(), std::byte{1}) == std::ssize(landing));
  });
}

TEST_CASE("a lent payload that is cancelled and then overwritten never arrives altered") {
  const bool by_closing = GENERATE(false, true);
  constexpr std::uint64_t kChannels = 12;
  check_linked(2, [&](Rank& me) {
    const Letter letter{9, kMaxMessageBytes};
    std::vector<ChannelPtr> channels;
    for (std::uint64_t id = 0; id < kChannels; ++id) channels.push_back(me.link().open(id));
    std::vector<std::byte> memory(letter.contents(), letter.contents() + letter.bytes);
    if (me.rank() == 0) {
      for (const ChannelPtr& channel : channels) {
        for (int i = 0; i < kMinCredit; ++i) {
          me.wait([&] { return channel->writable(letter.bytes); });
          channel->send(letter.envelope(), memory.data(), letter.bytes, true);
        }
      }
      for (ChannelPtr& channel : channels) by_closing ? channel.reset() : channel->cancel();
      std::fill(memory.begin(), memory.end(), std::byte{0});
    }
    me.meet_idle();
    exchange_letters(me, 1, 100);
    // Each may arrive or not; try_receive() throws if one does and differs.
    for (std::uint64_t id = 0; me.rank() == 1 && id < kChannels; ++id) {
      while (try_receive(*channels[id], letter)) continue;
    }
    me.meet();
  });
}

TEST_CASE("what was flushed survives the sender's exit, however late it is read") {
  const std::size_t bytes = GENERATE(std::size_t{8}, std::size_t{20000});
  check_all([&](const Subject& subject, Ranks kind) {
    return run_to_the_end(subject, kind, [&](Rank& me) {
      ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        std::uint64_t flushed = 0;
        while (try_send(*channel, {flushed, bytes}) &&
               me.try_for_a_moment([&] { return channel->flushed(); })) {
          ++flushed;
        }
        me.show(static_cast<int>(flushed));
        me.meet_idle();
        return leave(me, kind, channel);
      }
      me.meet_idle();
      std::this_thread::sleep_for(kMoment);
      for (int number = 0; number < me.shown_by(0); ++number) {
        // Sending to a peer that is gone is no error, and must lose nothing either.
        try_send(*channel, {0, 8});
        receive(me, *channel, {static_cast<std::uint64_t>(number), bytes});
      }
      await_gone(me);
    });
  });
}

TEST_CASE("a peer counts as gone only once all that it flushed can be polled") {
  constexpr std::uint64_t kLetters = 40;
  check_all([](const Subject& subject, Ranks kind) {
    return run_to_the_end(subject, kind, [&](Rank& me) {
      ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        for (std::uint64_t number = 0; number < kLetters; ++number) {
          send(me, *channel, {number, kMaxMessageBytes});
        }
        flush(me, *channel);
        return leave(me, kind, channel);
      }
      std::uint64_t number = 0;
      for (; number < kLetters - kMinCredit; ++number) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        try_send(*channel, {0, 8});
        receive(me, *channel, {number, kMaxMessageBytes});
      }
      await_gone(me);
      for (; number < kLetters; ++number) {
        EXPECT(channel->poll() != nullptr);
        receive(me, *channel, {number, kMaxMessageBytes});
      }
    });
  });
}

TEST_CASE("a sleeper wakes when its peer is killed in mid-transfer, and can go on sending to it") {
  check_all([](const Subject& subject, Ranks kind) {
    if (kind == Ranks::threads) return std::string();
    const std::string failures = run_to_the_end(subject, kind, [](Rank& me) {
      const ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        fill(me, *channel, kMaxMessageBytes, Sending::lent);
        EXPECT(me.link().gone().empty());
        std::raise(SIGKILL);
      }
      await_gone(me);
      for (std::uint64_t number = 0; try_receive(*channel, {number, kMaxMessageBytes});) ++number;
      for (int i = 0; i < kMinCredit; ++i) try_send(*channel, {0, kMaxMessageBytes}, Sending::lent);
      me.try_for_a_moment([] { return false; });
      EXPECT(!me.sleep([] { return false; }, kMoment));
      EXPECT(me.link().open(2)->poll() == nullptr);
    });
    return failures == "rank 0 died of signal 9\n" ? "" : "not just the kill: " + failures;
  });
}

TEST_CASE("the first disarm after a peer's exit shows that it is gone") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_to_the_end(subject, kind, [&](Rank& me) {
      ChannelPtr channel = me.link().open(1);
      if (me.rank() == 0) {
        for (std::uint64_t number = 0; number < 2; ++number) send(me, *channel, {number, 20000});
        flush(me, *channel);
        me.meet_idle();
        channel.reset();
        me.destroy();
        me.meet_idle();
        return;
      }
      EXPECT(me.link().gone().empty());
      me.meet_idle();
      me.meet_idle();
      std::this_thread::sleep_for(kMoment);
      me.sleep([] { return true; }, {});
      EXPECT(!me.link().gone().empty());
      EXPECT(channel->poll() != nullptr);
    });
  });
}

TEST_CASE("a transport can be destroyed while its peer reads nothing") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_to_the_end(subject, kind, [](Rank& me) {
      if (me.rank() == 0) {
        for (std::uint64_t id = 0; id < 8; ++id) {
          const ChannelPtr channel = me.link().open(id);
          for (int i = 0; i < kMinCredit; ++i) send(me, *channel, {id, kMaxMessageBytes});
        }
        me.destroy();
      }
      me.meet_idle();
      if (me.rank() == 1) await_gone(me);
    });
  });
}

}  // namespace ringfold::test
