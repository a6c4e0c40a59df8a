// The records of start-up, as they cross a socket or lie in a store. Decoders throw on bad bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/secret.hpp"
#include "bootstrap/claim.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail {

// "ringfold" in the bytes of a little-endian number.
inline constexpr std::uint64_t kMagic = 0x646c6f66676e6972;
inline constexpr std::uint32_t kProtocolVersion = 2;

// Limits every record but those of all_gather().
inline constexpr std::size_t kMaxControlBytes = 8192;

// Comes with a unique id or from a launcher. All zeros where ranks have no way to share one.
using Token = std::array<std::byte, 16>;

// What admits a rank to a rendezvous. `users_token` is RINGFOLD_TOKEN.
Secret rendezvous_key(const Token& token, std::string_view users_token);

// A conversation goes: greeting, hello, admitted, welcome, then any number of record and records.
// The server speaks first, so that a rank tells nothing to a stranger on the port. Its greeting has
// a challenge, which the hello answers, and the admission answers the hello. A failure, from either
// side, is the last word.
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

struct Welcome {
  bool one_host = false;
  // A rank in the server's process, or kNoRank.
  std::int32_t hosting_rank = Error::kNoRank;
  // Where ranks of other hosts reached the server; empty if none did.
  std::string outside_address;
};

std::string encode_greeting(const Nonce& challenge);
// The greeting's challenge, or nothing if the sender has another version of this protocol.
std::optional<Nonce> decode_greeting(std::string_view bytes);

std::string encode(const Claim& claim);
Claim decode_claim(std::string_view bytes);

std::string encode_hello(const Claim& claim, const Nonce& challenge, const Secret& key);
// Nothing unless it was made for this challenge, with this key.
std::optional<Claim> decode_hello(std::string_view bytes, const Nonce& challenge,
                                  const Secret& key);

std::string encode_admission(std::string_view hello, const Secret& key);
bool is_admission(std::string_view bytes, std::string_view hello, const Secret& key);

std::string encode(const Welcome& welcome);
Welcome decode_welcome(std::string_view bytes);

// Cuts a long message short.
std::string encode(const Error& error);
Error decode_error(std::string_view bytes);

std::string encode(std::span<const std::string> records);
std::vector<std::string> decode_records(std::string_view bytes, int count);

}  // namespace ringfold::detail
