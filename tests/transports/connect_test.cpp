// Every transport: start-up, with peers that come and peers that do not.
#include <fcntl.h>

#include <algorithm>

#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

constexpr std::chrono::milliseconds kShortDeadline{150};

void greet_all(Rank& me) {
  std::vector<ChannelPtr> channels(me.setup.size);
  const auto letter = [](int from, int to) { return Letter{from * std::uint64_t{1000} + to, 100}; };
  for (int peer = 0; peer < me.setup.size; ++peer) {
    if (peer == me.rank()) continue;
    channels[peer] = me.link(peer).open(1);
    send(me, *channels[peer], letter(me.rank(), peer));
  }
  for (int peer = 0; peer < me.setup.size; ++peer) {
    if (peer == me.rank()) continue;
    receive(me, *channels[peer], letter(peer, me.rank()));
    flush(me, *channels[peer]);
  }
}

}  // namespace

TEST_CASE("every link of a mesh leads to its own peer") {
  const int size = GENERATE(1, 3, 16);
  check_linked(size, greet_all);
}

TEST_CASE("a mesh of 128 processes connects") {
  check_all([](const Subject& subject, Ranks kind) {
    // One process may not have enough descriptors for the whole mesh.
    const bool runs = kind == Ranks::processes;
    return runs ? run_linked(subject, kSanitized ? 32 : 128, kind, greet_all) : "";
  });
}

TEST_CASE("a peer that does not connect is a failure, and spoils no other link") {
  const int absent = GENERATE(0, 1, 2);
  const bool destroyed = long_run() ? GENERATE(false, true) : (seed() + absent) % 2 == 0;
  check_all([&](const Subject& subject, Ranks kind) {
    return run_unconnected(subject, 3, kind, [&](Rank& me) {
      me.make();
      if (me.rank() == absent && destroyed) me.destroy();
      me.meet_idle();
      if (me.rank() != absent) {
        const int partner = 3 - absent - me.rank();
        // The partners need time to meet even on a busy machine.
        const auto outcomes = me.connect({absent, partner}, 4 * kShortDeadline);
        EXPECT(outcomes[0].link == nullptr);
        EXPECT(outcomes[1].link != nullptr);
        const ChannelPtr channel = me.link(partner).open(1);
        send(me, *channel, {1, 8});
        receive(me, *channel, {1, 8});
        flush(me, *channel);
      }
      me.meet_idle();
    });
  });
}

TEST_CASE("ranks of different jobs do not connect") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_unconnected(subject, 2, kind, [](Rank& me) {
      me.setup.job_id.back() ^= static_cast<std::byte>(me.rank());
      me.make();
      EXPECT(me.connect({1 - me.rank()}, kShortDeadline)[0].link == nullptr);
      me.meet_idle();
    });
  });
}

TEST_CASE("a garbled address is a failure") {
  check_all([](const Subject& subject, Ranks kind) {
    return run_unconnected(subject, 2, kind, [](Rank& me) {
      me.make();
      const transport::Peer peer{1 - me.rank(), "?"};
      const auto outcomes = me.transport().connect({&peer, 1}, Clock::now() + kShortDeadline);
      EXPECT(outcomes.at(0).link == nullptr && !outcomes.at(0).failure.empty());
    });
  });
}

TEST_CASE("descriptors are close-on-exec, and none is left behind") {
  check_all([](const Subject& subject, Ranks kind) {
    const std::vector<int> before = open_descriptors();
    return run_unconnected(subject, 2, kind, [&](Rank& me) {
      me.make();
      me.connect_to_all();
      exchange_letters(me, 2, 20);
      // Threads share their descriptors, so they take turns to look.
      const auto in_turn = [&](const std::function<void()>& look) {
        for (int turn = 0; turn < 2; ++turn) {
          me.meet_idle();
          if (turn == me.rank()) look();
        }
        me.meet_idle();
      };
      in_turn([&] {
        for (const int descriptor : open_descriptors()) {
          EXPECT(std::count(before.begin(), before.end(), descriptor) == 1 ||
                 (::fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0);
        }
      });
      me.destroy();
      in_turn([&] { EXPECT(open_descriptors() == before); });
    });
  });
}

}  // namespace ringfold::test
