// How the two ends of a transport's TCP connection prove that they know the job's secret.
//
// Each listener publishes a fresh challenge with its address. So a caller can answer it in its
// first bytes, and write on without waiting. The reply proves the listener, by the caller's nonce.
// A listener takes one call from each peer, which makes a recorded call worthless.
#pragma once

#include <array>
#include <cstdint>

#include "base/descriptor.hpp"
#include "base/secret.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {

// Names a transport's protocol and, in its last character, the version.
using Magic = std::array<char, 8>;

// A call, or its reply.
struct Password {
  Magic magic{};
  std::int32_t from = 0;
  std::int32_t to = 0;
  // The caller's, in the reply too.
  Nonce nonce{};
  Secret proof{};
};
static_assert(sizeof(Password) == 64);

// A Password on its way in.
struct IncomingPassword {
  enum class Heard { part, whole, end };

  Password password;
  std::size_t bytes = 0;
  // The errno value that ended the stream, or 0.
  int error = 0;

  bool whole() const { return bytes == sizeof password; }
  // Reads no further than the Password, since more may follow it.
  Heard hear(const Descriptor& socket);
};

// A new socket takes it whole. Sets errno if it fails.
bool say(const Password& password, const Descriptor& socket);

class Doorkeeper {
 public:
  Doorkeeper(const transport::Setup& setup, const Magic& magic);

  const Nonce& challenge() const { return challenge_; }

  Password call(int peer, const Nonce& peers_challenge) const;
  bool accepts_reply(const Password& call, const Password& reply) const;

  // Whether rank `call.from` made this call, to this listener.
  bool accepts_call(const Password& call) const;
  Password reply_to(const Password& call) const;

 private:
  Password sign(std::string_view purpose, int from, int to, const Nonce& nonce,
                const Nonce& challenge) const;

  Secret key_;
  Magic magic_;
  int rank_;
  Nonce challenge_ = fresh_nonce();
};

}  // namespace ringfold::detail
