// What travels on a connection: a Password, then frames. Little-endian hosts only.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/credit.hpp"
#include "base/doorkeeper.hpp"
#include "base/wire.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail::tcp {

// Whoever dials speaks first, and is answered only if expected. See Line.
inline constexpr Magic kMagic{'r', 'f', 'l', 'd', 't', 'c', 'p', '3'};

// A rank's address is its listener's challenge, and then the listener as text.
struct Address {
  Nonce challenge{};
  std::string listener;

  std::string pack() const { return WireWriter().value(challenge).bytes() + listener; }
  // A garbled one has no listener.
  static Address unpack(std::string_view bytes) {
    if (bytes.size() < sizeof(Nonce)) return {};
    return {WireReader(bytes).value<Nonce>(), std::string(bytes.substr(sizeof(Nonce)))};
  }
};

// Precedes each payload, or stands alone if `bytes` is one of the two marks.
struct Frame {
  static constexpr std::uint32_t kCreditOnly = 0xffffffff;
  // The sender's last frame on this channel, after which the receiver may forget the channel.
  static constexpr std::uint32_t kClosed = 0xfffffffe;

  transport::ChannelId channel = 0;
  std::uint32_t bytes = 0;
  // Returned to the receiver of this frame, for its own messages on the channel.
  std::uint32_t credit = 0;
  transport::Envelope envelope{};

  bool is_message() const { return bytes < kClosed; }
  std::size_t payload_bytes() const { return is_message() ? bytes : 0; }
};

static_assert(sizeof(Frame) == 40);

}  // namespace ringfold::detail::tcp
