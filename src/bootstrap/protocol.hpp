// The records of start-up, as they cross a socket or lie in a store. Decoders throw on bad bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bootstrap/claim.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail {

// "ringfold" in the bytes of a little-endian number.
inline constexpr std::uint64_t kMagic = 0x646c6f66676e6972;
inline constexpr std::uint32_t kProtocolVersion = 1;

// Limits every record but those of all_gather().
inline constexpr std::size_t kMaxControlBytes = 8192;

// Admits a rank to a rendezvous. All zeros where ranks have no way to share one.
using Token = std::array<std::byte, 16>;

// A conversation goes: greeting, hello, admitted, welcome, then any number of record and records.
// The server speaks first, so that a rank tells nothing to a stranger on the port. A failure, from
// either side, is the last word.
enum class Message : std::uint8_t {
  greeting = 0xc1,  // No text begins with this byte.
  hello,
  admitted,
  welcome,  // All ranks have arrived.
  record,
  records,
  timed_out,  // The rank asks for the failure that names those it waited for.
  failure,
};

struct Hello {
  Token token{};
  Claim claim;
};

struct Welcome {
  bool one_host = false;
  // A rank in the server's process, or kNoRank.
  std::int32_t hosting_rank = Error::kNoRank;
  // Where ranks of other hosts reached the server; empty if none did.
  std::string outside_address;
};

std::string encode_greeting();
// The protocol version of the sender.
std::uint32_t decode_greeting(std::string_view bytes);

std::string encode(const Claim& claim);
Claim decode_claim(std::string_view bytes);

std::string encode(const Hello& hello);
Hello decode_hello(std::string_view bytes);

std::string encode(const Welcome& welcome);
Welcome decode_welcome(std::string_view bytes);

// Cuts a long message short.
std::string encode(const Error& error);
Error decode_error(std::string_view bytes);

std::string encode(std::span<const std::string> records);
std::vector<std::string> decode_records(std::string_view bytes, int count);

}  // namespace ringfold::detail
