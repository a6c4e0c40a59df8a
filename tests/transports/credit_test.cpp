// Every transport: credit is enough, bounded, each channel's own, and comes back.
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {
namespace {

std::size_t resident_bytes() {
  // A sanitizer's allocator stands in for the C library's, which is then not set up.
  if (!kSanitized) malloc_trim(0);
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

// Sanitizers keep freed memory.
void expect_growth_below(std::size_t limit, std::size_t before) {
  EXPECT(kSanitized || resident_bytes() < before + limit);
}

}  // namespace

TEST_CASE("the least credit is there whatever came before, though the receiver has left") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    for (const std::size_t earlier : {std::size_t{0}, std::size_t{100}, std::size_t{70000},
                                      kMaxMessageBytes - 1, kMaxMessageBytes}) {
      for (std::uint64_t number = 0; number < 3; ++number) {
        me.rank() == 0 ? send(me, *channel, {number, earlier})
                       : receive(me, *channel, {number, earlier});
        for (int i = 0; me.rank() == 0 && i < kMinCredit; ++i) {
          send(me, *channel, {number, kMaxMessageBytes});
        }
        me.meet_idle();
        for (int i = 0; me.rank() == 1 && i < kMinCredit; ++i) {
          receive(me, *channel, {number, kMaxMessageBytes});
        }
      }
    }
    flush(me, *channel);
  });
}

TEST_CASE("credit runs out while nothing is released, and returns when all is") {
  const std::size_t bytes = GENERATE(std::size_t{0}, std::size_t{3000}, kMaxMessageBytes);
  check_linked(2, [&](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    if (me.rank() == 0) me.show(fill(me, *channel, bytes));
    me.meet();
    const auto count = static_cast<std::uint64_t>(me.shown_by(0));
    EXPECT(count >= kMinCredit);
    if (me.rank() == 0) {
      me.wait([&] { return channel->writable(bytes); });
      flush(me, *channel);
    } else {
      for (std::uint64_t number = 0; number < count; ++number) {
        receive(me, *channel, {number, bytes});
      }
    }
    me.meet_idle();
  });
}

TEST_CASE("a channel that nobody reads holds up no other") {
  const Sending how = GENERATE(Sending::plain, Sending::lent);
  check_linked(2, [&](Rank& me) {
    const ChannelPtr stalled = me.link().open(1);
    me.show(fill(me, *stalled, kMaxMessageBytes, how));
    me.meet();
    // Rank 0 has seen the first message without fetching it; rank 1 has not even looked.
    if (me.rank() == 0) me.wait([&] { return stalled->poll() != nullptr; });
    exchange_letters(me, 2, 300);
    Landing landing;
    for (int number = 0; number < me.shown_by(1 - me.rank()); ++number) {
      receive(me, *stalled, {static_cast<std::uint64_t>(number), kMaxMessageBytes}, &landing);
    }
    flush(me, *stalled);
  });
}

TEST_CASE("memory stays flat while channels come and go") {
  check_linked(2, [](Rank& me) {
    std::size_t before = 0;
    for (std::uint64_t id = 0; id < 600; ++id) {
      if (id == 100) before = resident_bytes();
      const ChannelPtr channel = me.link().open(id);
      send(me, *channel, {id, 60000});
      flush(me, *channel);
      receive(me, *channel, {id, 60000});
    }
    expect_growth_below(std::size_t{8} << 20, before);
  });
}

TEST_CASE("memory stays flat while messages go to channels that close unread") {
  const bool closes_first = GENERATE(false, true);
  check_linked(2, [&](Rank& me) {
    std::size_t before = 0;
    for (std::uint64_t id = 0; id < 300; ++id) {
      if (id == 50) before = resident_bytes();
      ChannelPtr channel = me.link().open(id);
      if (me.rank() == 1 && closes_first) channel.reset();
      me.meet();
      if (me.rank() == 0) {
        send(me, *channel, {id, 100000});
        flush(me, *channel);
      }
      me.meet();
    }
    expect_growth_below(std::size_t{8} << 20, before);
  });
}

TEST_CASE("hundreds of idle channels are cheap") {
  check_linked(2, [](Rank& me) {
    const std::size_t before = resident_bytes();
    std::vector<ChannelPtr> channels;
    for (std::uint64_t id = 0; id < 300; ++id) {
      channels.push_back(me.link().open(id));
      send(me, *channels.back(), {id, 8});
      receive(me, *channels.back(), {id, 8});
    }
    me.meet();
    expect_growth_below(std::size_t{16} << 20, before);
    me.meet();
  });
}

}  // namespace ringfold::test
