#include "tests/transports/letters.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>

namespace ringfold::test {
namespace {

constexpr std::size_t kOffsets = 4093;
constexpr std::size_t kGuardBytes = 64;
constexpr std::byte kGuard{0xa5};

const std::vector<std::byte>& noise() {
  static const std::vector<std::byte> bytes = [] {
    std::mt19937_64 random(seed());
    std::vector<std::byte> made(kMaxMessageBytes + kOffsets);
    for (std::byte& byte : made) byte = static_cast<std::byte>(random());
    return made;
  }();
  return bytes;
}

// Half are next to a power of two, where transports change their ways.
std::size_t random_size(std::mt19937_64& random) {
  const std::size_t power = std::size_t{1} << random() % std::bit_width(kMaxMessageBytes);
  return std::min(kMaxMessageBytes,
                  random() % 2 == 0 ? power + random() % 3 - 1 : random() % power);
}

std::vector<Letter> random_letters(int sender, int channel, int count) {
  std::mt19937_64 random(seed() + 2 * static_cast<std::uint64_t>(channel) + sender);
  std::vector<Letter> letters{{random(), 0}, {random(), kMaxMessageBytes}};
  while (std::ssize(letters) < count) letters.push_back({random(), random_size(random)});
  return letters;
}

struct Conversation {
  ChannelPtr channel;
  std::vector<Letter> outgoing;
  std::vector<Letter> incoming;
  std::size_t sent = 0;
  std::size_t received = 0;
  Landing landing;

  // Does all that it can without waiting, and returns whether the conversation is over.
  bool advance() {
    const auto send_next = [&] {
      return sent < outgoing.size() &&
             try_send(*channel, outgoing[sent], static_cast<Sending>(outgoing[sent].number % 4));
    };
    const auto receive_next = [&] {
      return received < incoming.size() &&
             try_receive(*channel, incoming[received],
                         incoming[received].number % 3 == 0 ? nullptr : &landing);
    };
    for (bool moved = true; moved;) {
      const bool did_send = send_next();
      const bool did_receive = receive_next();
      sent += did_send ? 1 : 0;
      received += did_receive ? 1 : 0;
      moved = did_send || did_receive;
    }
    return sent == outgoing.size() && received == incoming.size() && channel->flushed();
  }
};

}  // namespace

const std::byte* Letter::contents() const { return noise().data() + number % kOffsets; }

bool Letter::matches(const std::byte* payload) const {
  return bytes == 0 || std::memcmp(payload, contents(), bytes) == 0;
}

Landing::Landing() : memory_(kMaxMessageBytes + 3 * kGuardBytes, kGuard) {}

std::byte* Landing::place_for(const Letter& letter) {
  return memory_.data() + kGuardBytes + letter.number % 61;
}

void Landing::check_and_clear(const Letter& letter) {
  std::byte* const place = place_for(letter);
  const auto intact = [](const std::byte* guard) {
    return std::count(guard, guard + kGuardBytes, kGuard) == kGuardBytes;
  };
  EXPECT(intact(place - kGuardBytes) && intact(place + letter.bytes));
  std::memset(place, static_cast<int>(kGuard), letter.bytes);
}

bool try_send(Channel& channel, const Letter& letter, Sending how) {
  if (!channel.writable(letter.bytes)) return false;
  EXPECT(channel.writable(letter.bytes));
  if (how == Sending::plain) {
    thread_local std::vector<std::byte> scratch(kMaxMessageBytes + 1);
    std::byte* const odd = scratch.data() + 1;
    std::memcpy(odd, letter.contents(), letter.bytes);
    channel.send(letter.envelope(), odd, letter.bytes, false);
    std::memset(odd, 0, letter.bytes);
    return true;
  }
  std::byte* reserved = nullptr;
  if (how != Sending::lent) {
    reserved = channel.reserve(letter.bytes, how == Sending::resting ? letter.contents() : nullptr);
    EXPECT(reserved != nullptr || how == Sending::resting);
  }
  if (reserved == nullptr) {
    channel.send(letter.envelope(), letter.contents(), letter.bytes, true);
  } else {
    std::memcpy(reserved, letter.contents(), letter.bytes);
    channel.send(letter.envelope(), reserved, letter.bytes, false);
  }
  return true;
}

bool try_receive(Channel& channel, const Letter& letter, Landing* landing) {
  const transport::Message* message = channel.poll();
  if (message == nullptr) return false;
  EXPECT(message->envelope == letter.envelope());
  EXPECT(message->bytes == letter.bytes);
  const std::byte* payload = message->data;
  if (payload == nullptr && letter.bytes > 0) {
    payload = channel.fetch(landing != nullptr ? landing->place_for(letter) : nullptr);
    if (payload == nullptr) return false;
  }
  EXPECT(letter.matches(payload) && channel.intact());
  if (landing != nullptr) landing->check_and_clear(letter);
  channel.release();
  return true;
}

void send(Rank& me, Channel& channel, const Letter& letter, Sending how) {
  me.wait([&] { return try_send(channel, letter, how); });
}

void receive(Rank& me, Channel& channel, const Letter& letter, Landing* landing) {
  me.wait([&] { return try_receive(channel, letter, landing); });
}

void flush(Rank& me, Channel& channel) {
  me.wait([&] { return channel.flushed(); });
}

int fill(Rank& me, Channel& channel, std::size_t bytes, Sending how) {
  std::uint64_t sent = 0;
  while (me.try_for_a_moment([&] { return try_send(channel, {sent, bytes}, how); })) {
    ++sent;
    expect(sent * std::max<std::size_t>(bytes, 256) <= std::size_t{16} << 20, "the credit to end",
           __FILE__, __LINE__);
  }
  return static_cast<int>(sent);
}

void exchange_letters(Rank& me, int channels, int count) {
  std::vector<Conversation> conversations;
  conversations.reserve(channels);
  for (int id = 0; id < channels; ++id) {
    // The ids differ in their high bits only.
    conversations.push_back({me.link().open(~(std::uint64_t{1} << (63 - id))),
                             random_letters(me.rank(), id, count),
                             random_letters(1 - me.rank(), id, count)});
  }
  me.wait([&] {
    bool over = true;
    for (Conversation& conversation : conversations) over &= conversation.advance();
    return over;
  });
}

}  // namespace ringfold::test
