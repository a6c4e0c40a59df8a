// Keys, and proofs of knowing one. The cryptography is libsodium's HMAC-SHA-256.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace ringfold::detail {

using Secret = std::array<std::byte, 32>;
// Random, used once, and no secret.
using Nonce = std::array<std::byte, 16>;

Nonce fresh_nonce();

// A proof of knowing `key`, or a new key. Results for different purposes say nothing of each other.
Secret keyed_hash(const Secret& key, std::string_view purpose, std::string_view data);

// Takes as long for a near miss as for a wild guess.
bool same_secret(const Secret& a, const Secret& b);

}  // namespace ringfold::detail
