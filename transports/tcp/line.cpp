#include "transports/tcp/line.hpp"

#include <sys/epoll.h>

#include <charconv>
#include <optional>
#include <utility>

#include "base/errors.hpp"
#include "base/socket.hpp"

namespace ringfold::detail::tcp {
namespace {

constexpr std::uint32_t kReadEvents = EPOLLIN | EPOLLRDHUP;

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

}  // namespace

Line::Line(const transport::Peer& peer, Switchboard& switchboard, const Descriptor& epoll,
           void* tag, Owner& owner)
    : peer_(peer.rank),
      address_(Address::unpack(peer.address)),
      switchboard_(switchboard),
      epoll_(epoll),
      tag_(tag),
      owner_(owner) {
  switchboard_.await_call(peer_, *this);
}

void Line::dial() {
  // One socket for both directions lets acknowledgements ride on data.
  switchboard_.answer();
  if (!unused()) return;
  const std::optional<SocketAddress> address = parse_address(address_.listener);
  if (!address) return owner_.on_failure("gave an address that is not a TCP address", false);
  int error = 0;
  dialled_.socket = start_connect(*address, error);
  if (error == EMFILE) {
    fail(ErrorCode::system, "cannot connect to a peer: too many open files; raise `ulimit -n`");
  }
  if (!dialled_.socket) return give_up(error);
  call_ = switchboard_.doorkeeper().call(peer_, address_.challenge);
  switchboard_.pulses().prepare(dialled_.socket);
  limit_unanswered_time(dialled_.socket, switchboard_.setup().connect_timeout);
  stage_ = Stage::connecting;
  update_watches();
  go_on_dialling();
}

void Line::go_on_dialling() {
  if (stage_ == Stage::connecting) {
    if (!say(call_, dialled_.socket)) {
      if (errno != EAGAIN && errno != EINTR) give_up(errno);
      return;
    }
    limit_unanswered_time(dialled_.socket, {});
    stage_ = Stage::greeted;
    update_watches();
    return owner_.write_to(dialled_.socket.get());
  }
  if (reply_.hear(dialled_.socket) == IncomingPassword::Heard::part) return;
  if (reply_.whole() && switchboard_.doorkeeper().accepts_reply(call_, reply_.password)) {
    return establish(dialled_);
  }
  if (PulseWatch::is_silence(reply_.error)) return give_up(reply_.error);
  give_up("it has ended, or what listens there is not that rank of this job", false);
}

void Line::check_pulse() {
  // If both have dialled, this end writes nothing on the accepted one, so its probes never pause.
  Watched& watched = accepted_.socket ? accepted_ : dialled_;
  const PulseWatch& pulses = switchboard_.pulses();
  if (!watched.socket || !pulses.has_stopped(watched.socket, watched.pulse)) return;
  if (established()) return owner_.on_failure(pulses.verdict(), true);
  give_up("it " + pulses.verdict(), true);
}

void Line::give_up(int error) { give_up(describe_errno(error), PulseWatch::is_silence(error)); }

// The peer may have dialled, and sent, before it went.
void Line::give_up(std::string_view why, bool silent) {
  switchboard_.answer();
  if (established()) return;
  owner_.on_failure(fmt::format("cannot be reached at {}: {}", address_.listener, why), silent);
}

void Line::take_call(Descriptor socket, const Password& reply) {
  accepted_.socket = std::move(socket);
  const bool writes_there = stage_ != Stage::greeted;
  if (writes_there) {
    watch(dialled_, 0);
    dialled_.socket.reset();
    // If this fails the peer has gone, which reading will show.
    say(reply, accepted_.socket);
  }
  establish(accepted_);
  if (writes_there) owner_.write_to(accepted_.socket.get());
}

void Line::establish(const Watched& from) {
  stage_ = Stage::established;
  switchboard_.forget(peer_);
  update_watches();
  owner_.read_from(from.socket.get());
}

void Line::want_room(bool wanted) {
  wants_room_ = wanted;
  update_watches();
}

void Line::update_watches() {
  const std::uint32_t room = wants_room_ ? std::uint32_t{EPOLLOUT} : 0;
  if (stage_ == Stage::connecting) return watch(dialled_, EPOLLOUT);
  const bool crossed = dialled_.socket && accepted_.socket;
  watch(dialled_, crossed ? room : kReadEvents | room);
  watch(accepted_, crossed ? kReadEvents : kReadEvents | room);
}

void Line::watch(Watched& watched, std::uint32_t events) {
  if (!watched.socket || watched.events == events) return;
  const int change = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  epoll_event event{events, {tag_}};
  // Only adding can fail.
  if (::epoll_ctl(epoll_.get(), watched.events == 0 ? EPOLL_CTL_ADD : change, watched.socket.get(),
                  &event) != 0 &&
      watched.events == 0) {
    fail_system("watching a TCP connection");
  }
  watched.events = events;
}

void Line::close() noexcept {
  stage_ = Stage::closed;
  switchboard_.forget(peer_);
  for (Watched* watched : {&dialled_, &accepted_}) {
    if (!watched->socket) continue;
    // Closing would do neither of these while a forked child holds the socket too.
    watch(*watched, 0);
    ::shutdown(watched->socket.get(), SHUT_RDWR);
    watched->socket.reset();
  }
}

}  // namespace ringfold::detail::tcp
