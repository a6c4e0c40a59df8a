// Every transport: what is sent arrives, whole and in order.
#include <cstring>

#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {

TEST_CASE("messages of every size arrive whole and in order, both ways at once") {
  check_linked(2, [](Rank& me) { exchange_letters(me, 1, long_run() ? 50000 : 1500); });
}

TEST_CASE("busy channels of one link keep their messages apart") {
  check_linked(2, [](Rank& me) { exchange_letters(me, 8, long_run() ? 10000 : 300); });
}

TEST_CASE("one reserved buffer can be sent to many peers") {
  check_linked(4, [](Rank& me) {
    std::vector<ChannelPtr> channels;
    for (int peer = 0; peer < 4; ++peer) {
      if (peer != me.rank() && (me.rank() == 0 || peer == 0)) {
        channels.push_back(me.link(peer).open(1));
      }
    }
    for (std::uint64_t number = 0; number < 60; ++number) {
      const Letter letter{number, kMaxMessageBytes >> (number % 20)};
      if (me.rank() != 0) {
        receive(me, *channels[0], letter);
        continue;
      }
      for (const ChannelPtr& channel : channels) {
        me.wait([&] { return channel->writable(letter.bytes); });
      }
      std::byte* const buffer = channels[0]->reserve(letter.bytes, nullptr);
      std::memcpy(buffer, letter.contents(), letter.bytes);
      for (const int i : {1, 2, 0})
        channels[i]->send(letter.envelope(), buffer, letter.bytes, false);
    }
    for (const ChannelPtr& channel : channels) flush(me, *channel);
  });
}

TEST_CASE("payloads held from several channels stay valid until each is released") {
  constexpr std::uint64_t kChannels = 5;
  check_linked(2, [](Rank& me) {
    std::vector<ChannelPtr> channels;
    for (std::uint64_t id = 0; id < kChannels; ++id) channels.push_back(me.link().open(id));
    const auto first_letter = [](std::uint64_t id) {
      return Letter{id, kMaxMessageBytes >> 4 * id};
    };
    std::vector<const transport::Message*> messages(kChannels);
    std::vector<const std::byte*> payloads(kChannels);
    for (std::uint64_t id = 0; id < kChannels; ++id) {
      Channel& channel = *channels[id];
      if (me.rank() == 0) {
        send(me, channel, first_letter(id), Sending::lent);
        send(me, channel, {100 + id, kMaxMessageBytes});
        continue;
      }
      me.wait([&] { return (messages[id] = channel.poll()) != nullptr; });
      payloads[id] = messages[id]->data;
      me.wait([&] { return payloads[id] || (payloads[id] = channel.fetch(nullptr)); });
    }
    exchange_letters(me, 2, 100);
    for (std::uint64_t id = 0; id < kChannels; ++id) {
      if (me.rank() == 0) {
        flush(me, *channels[id]);
        continue;
      }
      EXPECT(messages[id]->envelope == first_letter(id).envelope());
      EXPECT(channels[id]->poll()->envelope == first_letter(id).envelope());
      EXPECT(first_letter(id).matches(payloads[id]));
      channels[id]->release();
      receive(me, *channels[id], {100 + id, kMaxMessageBytes});
    }
  });
}

TEST_CASE("lent memory may change once the channel is flushed") {
  check_linked(2, [](Rank& me) {
    const ChannelPtr channel = me.link().open(1);
    std::vector<std::byte> memory(kMaxMessageBytes);
    Landing landing;
    for (std::uint64_t number = 0; number < 50; ++number) {
      const Letter letter{number, kMaxMessageBytes};
      if (me.rank() == 1) {
        if (number == 0) me.try_for_a_moment([] { return false; });
        receive(me, *channel, letter, &landing);
        continue;
      }
      std::memcpy(memory.data(), letter.contents(), letter.bytes);
      me.wait([&] { return channel->writable(letter.bytes); });
      channel->send(letter.envelope(), memory.data(), letter.bytes, true);
      flush(me, *channel);
    }
  });
}

TEST_CASE("messages wait for a channel that is opened late, even after the sender has closed it") {
  const bool closes = GENERATE(false, true);
  check_linked(2, [&](Rank& me) {
    const std::vector<Letter> letters{{1, 0}, {2, 8}, {3, kMaxMessageBytes}, {4, 5000}};
    ChannelPtr channel;
    if (me.rank() == 0) {
      channel = me.link().open(7);
      for (const Letter& letter : letters) send(me, *channel, letter);
      flush(me, *channel);
      if (closes) channel.reset();
    }
    me.meet();
    exchange_letters(me, 1, 50);
    if (me.rank() == 1) {
      channel = me.link().open(7);
      for (const Letter& letter : letters) receive(me, *channel, letter);
      EXPECT(channel->poll() == nullptr);
      EXPECT(me.link().gone().empty());
    }
    me.meet();
  });
}

}  // namespace ringfold::test
