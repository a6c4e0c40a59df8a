#include "base/secret.hpp"

#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/utils.h>

#include "base/system.hpp"
#include "base/wire.hpp"

namespace ringfold::detail {

static_assert(sizeof(Secret) == crypto_auth_hmacsha256_KEYBYTES);
static_assert(sizeof(Secret) == crypto_auth_hmacsha256_BYTES);

Nonce fresh_nonce() {
  Nonce nonce;
  fill_random(nonce);
  return nonce;
}

// It has no state, so it does without sodium_init(), which may keep a descriptor or abort.
Secret keyed_hash(const Secret& key, std::string_view purpose, std::string_view data) {
  const std::string message = WireWriter().text(purpose).text(data).bytes();
  Secret hash;
  crypto_auth_hmacsha256(reinterpret_cast<unsigned char*>(hash.data()),
                         reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                         reinterpret_cast<const unsigned char*>(key.data()));
  return hash;
}

bool same_secret(const Secret& a, const Secret& b) {
  return sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace ringfold::detail
