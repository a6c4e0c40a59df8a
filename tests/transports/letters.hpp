// Messages whose envelope and contents both ends can work out from a number and a size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/transports/harness.hpp"

namespace ringfold::test {

using transport::Channel;
using transport::kMaxMessageBytes;
using transport::kMinCredit;

struct Letter {
  std::uint64_t number = 0;
  std::size_t bytes = 0;

  transport::Envelope envelope() const { return {number, ~number, bytes}; }
  // Seeded noise that never changes, at an alignment that varies with the number.
  const std::byte* contents() const;
  bool matches(const std::byte* payload) const;
};

enum class Sending {
  plain,     // From memory that is overwritten as soon as send() returns.
  lent,      // From memory that stays as it is.
  reserved,  // Built where reserve() says.
  resting,   // Likewise, but the channel may choose to borrow it.
};

// Memory to fetch into, which notices writes outside the payload.
class Landing {
 public:
  Landing();
  // The same for the same letter.
  std::byte* place_for(const Letter& letter);
  void check_and_clear(const Letter& letter);

 private:
  std::vector<std::byte> memory_;
};

// These return false if they would have to wait. A receipt throws unless it is the letter.
bool try_send(Channel& channel, const Letter& letter, Sending how = Sending::plain);
bool try_receive(Channel& channel, const Letter& letter, Landing* landing = nullptr);

void send(Rank& me, Channel& channel, const Letter& letter, Sending how = Sending::plain);
void receive(Rank& me, Channel& channel, const Letter& letter, Landing* landing = nullptr);
void flush(Rank& me, Channel& channel);

// Sends letters 0, 1, ... until the credit has been out for a moment, and returns how many.
int fill(Rank& me, Channel& channel, std::size_t bytes, Sending how = Sending::plain);

// Two ranks send `count` letters of seeded sizes each way on each of `channels` channels, all at
// once, in every manner of sending and receiving.
void exchange_letters(Rank& me, int channels, int count);

}  // namespace ringfold::test
