#include "transports/tcp/mesh.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <optional>
#include <utility>

#include "base/errors.hpp"
#include "base/socket.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::detail::tcp {
namespace {

// Beyond one for each peer, this many accepted connections may stay silent. Then the oldest goes.
constexpr std::size_t kMaxStrangers = 64;

std::optional<SocketAddress> parse_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  std::uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  try {
    return SocketAddress::resolve(text.substr(0, colon), port).front();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A connection whose Hello has not come yet.
struct Handshake {
  enum class Heard { part, whole, end };

  Descriptor socket;
  // The index of the peer that was dialled; none for an accepted connection.
  std::optional<std::size_t> dialled;
  bool connecting = false;
  Hello hello;
  std::size_t heard = 0;

  // Reads no further than the Hello, since frames may follow it.
  Heard hear() {
    const ssize_t got =
        ::recv(socket.get(), reinterpret_cast<char*>(&hello) + heard, sizeof hello - heard, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return Heard::part;
    if (got <= 0) return Heard::end;
    heard += static_cast<std::size_t>(got);
    return heard == sizeof hello ? Heard::whole : Heard::part;
  }

  // A new socket always has room for a Hello.
  bool say(const Hello& mine) const {
    return ::send(socket.get(), &mine, sizeof mine, MSG_NOSIGNAL) == sizeof mine;
  }
};

class Mesh {
 public:
  Mesh(const transport::Setup& setup, const Descriptor& listener,
       std::span<const transport::Peer> peers)
      : setup_(setup), listener_(listener), peers_(peers), outcomes_(peers.size()) {}

  std::vector<Greeted> connect(Deadline deadline) {
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      if (peers_[peer].rank < setup_.rank) dial(peer);
    }
    while (!std::all_of(outcomes_.begin(), outcomes_.end(), is_settled)) {
      advance(deadline);
      if (Clock::now() >= deadline) break;
    }
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      if (is_settled(outcomes_[peer])) continue;
      outcomes_[peer].failure =
          peers_[peer].rank < setup_.rank
              ? fmt::format("did not answer at {} in time", peers_[peer].address)
              : fmt::format("did not connect to {} in time",
                            SocketAddress::of(listener_).to_string());
    }
    return std::move(outcomes_);
  }

 private:
  static bool is_settled(const Greeted& outcome) {
    return outcome.socket || !outcome.failure.empty();
  }

  Hello hello(int from, int to) const { return {.job_id = setup_.job_id, .from = from, .to = to}; }

  void dial(std::size_t peer) {
    const std::optional<SocketAddress> address = parse_address(peers_[peer].address);
    if (!address) {
      outcomes_[peer].failure = "gave an address that is not a TCP address";
      return;
    }
    int error = 0;
    Descriptor socket = start_connect(*address, error);
    if (!socket) return give_up(peer, describe_errno(error));
    handshakes_.push_back({std::move(socket), peer, true});
  }

  void give_up(std::size_t peer, std::string_view why) {
    outcomes_[peer].failure = fmt::format("cannot be reached at {}: {}", peers_[peer].address, why);
  }

  void advance(Deadline deadline) {
    std::vector<pollfd> watched;
    for (const Handshake& handshake : handshakes_) {
      watched.push_back(
          {handshake.socket.get(), handshake.connecting ? short{POLLOUT} : short{POLLIN}});
    }
    watched.push_back({listener_.get(), POLLIN});
    if (::poll(watched.data(), watched.size(), poll_timeout(deadline)) < 0 && errno != EINTR) {
      fail_system("waiting for TCP connections");
    }
    for (std::size_t i = 0; i < handshakes_.size(); ++i) {
      Handshake& handshake = handshakes_[i];
      if (watched[i].revents == 0) continue;
      const bool over = handshake.dialled ? advance_dialled(handshake, *handshake.dialled)
                                          : advance_accepted(handshake);
      if (over) handshake.socket.reset();
    }
    std::erase_if(handshakes_, [](const Handshake& handshake) { return !handshake.socket; });
    if (watched.back().revents != 0) accept_one();
  }

  // One a round, so that a crowd of strangers cannot push out a peer before it has been heard.
  void accept_one() {
    Descriptor socket = accept_from(listener_);
    if (!socket) return;
    handshakes_.push_back({std::move(socket)});
    if (handshakes_.size() <= peers_.size() + kMaxStrangers) return;
    handshakes_.erase(std::find_if(handshakes_.begin(), handshakes_.end(),
                                   [](const Handshake& handshake) { return !handshake.dialled; }));
  }

  // This and the next return whether the handshake is over, for better or worse.
  bool advance_dialled(Handshake& handshake, std::size_t peer) {
    const int rank = peers_[peer].rank;
    if (std::exchange(handshake.connecting, false)) {
      const int error = connect_error(handshake.socket);
      if (error == 0 && handshake.say(hello(setup_.rank, rank))) return false;
      give_up(peer, describe_errno(error != 0 ? error : errno));
      return true;
    }
    const Handshake::Heard heard = handshake.hear();
    if (heard == Handshake::Heard::part) return false;
    if (heard == Handshake::Heard::whole && handshake.hello == hello(rank, setup_.rank)) {
      outcomes_[peer].socket = std::move(handshake.socket);
    } else {
      give_up(peer, "what listens there has given up, or is not that rank of this job");
    }
    return true;
  }

  bool advance_accepted(Handshake& handshake) {
    const Handshake::Heard heard = handshake.hear();
    if (heard != Handshake::Heard::whole) return heard == Handshake::Heard::end;
    for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
      const int rank = peers_[peer].rank;
      if (rank < setup_.rank || is_settled(outcomes_[peer])) continue;
      if (handshake.hello != hello(rank, setup_.rank)) continue;
      if (handshake.say(hello(setup_.rank, rank))) {
        outcomes_[peer].socket = std::move(handshake.socket);
      }
      break;
    }
    return true;
  }

  const transport::Setup& setup_;
  const Descriptor& listener_;
  std::span<const transport::Peer> peers_;
  std::vector<Greeted> outcomes_;
  std::vector<Handshake> handshakes_;
};

}  // namespace

std::vector<Greeted> connect_mesh(const transport::Setup& setup, const Descriptor& listener,
                                  std::span<const transport::Peer> peers, Deadline deadline) {
  return Mesh(setup, listener, peers).connect(deadline);
}

}  // namespace ringfold::detail::tcp
