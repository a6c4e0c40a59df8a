#include "base/doorkeeper.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/wire.hpp"

namespace ringfold::detail {
namespace {

constexpr std::string_view kCall = "call";
constexpr std::string_view kReply = "reply";

bool same(const Password& a, const Password& b) {
  return a.magic == b.magic && a.from == b.from && a.to == b.to && a.nonce == b.nonce &&
         same_secret(a.proof, b.proof);
}

}  // namespace

IncomingPassword::Heard IncomingPassword::hear(const Descriptor& socket) {
  const ssize_t got =
      ::recv(socket.get(), reinterpret_cast<char*>(&password) + bytes, sizeof password - bytes, 0);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return Heard::part;
  if (got < 0) error = errno;
  if (got <= 0) return Heard::end;
  bytes += static_cast<std::size_t>(got);
  return whole() ? Heard::whole : Heard::part;
}

bool say(const Password& password, const Descriptor& socket) {
  return ::send(socket.get(), &password, sizeof password, MSG_NOSIGNAL) == sizeof password;
}

Doorkeeper::Doorkeeper(const transport::Setup& setup, const Magic& magic)
    : key_(keyed_hash(setup.secret, "door", WireWriter().value(magic).value(setup.job_id).bytes())),
      magic_(magic),
      rank_(setup.rank) {}

Password Doorkeeper::call(int peer, const Nonce& peers_challenge) const {
  return sign(kCall, rank_, peer, fresh_nonce(), peers_challenge);
}

bool Doorkeeper::accepts_reply(const Password& call, const Password& reply) const {
  return same(reply, sign(kReply, call.to, rank_, call.nonce, {}));
}

bool Doorkeeper::accepts_call(const Password& call) const {
  return same(call, sign(kCall, call.from, rank_, call.nonce, challenge_));
}

Password Doorkeeper::reply_to(const Password& call) const {
  return sign(kReply, rank_, call.from, call.nonce, {});
}

Password Doorkeeper::sign(std::string_view purpose, int from, int to, const Nonce& nonce,
                          const Nonce& challenge) const {
  WireWriter facts;
  facts.value(from).value(to).value(nonce).value(challenge);
  return {magic_, from, to, nonce, keyed_hash(key_, purpose, facts.bytes())};
}

}  // namespace ringfold::detail
