#include "transports/ucx/lifelines.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/errors.hpp"

namespace ringfold::detail::ucx {
namespace {

// Beyond one for each rank. The oldest then makes room, so that silent ones cannot pile up.
constexpr int kSpareStrangers = 16;

// A flood of calls must not hold up the links for ever.
constexpr int kMostCallsAtOnce = 256;

bool send_signal(const Descriptor& socket, Signal signal) {
  return ::send(socket.get(), &signal, sizeof signal, MSG_NOSIGNAL) == sizeof signal;
}

std::string unreachable(const std::string& address, int error) {
  return fmt::format("has left, or cannot be reached at {} ({})", address,
                     error != 0 ? describe_errno(error) : "no rank of this job answers");
}

}  // namespace

Lifelines::Lifelines(const transport::Setup& setup, Owner& owner)
    : setup_(setup),
      owner_(owner),
      doorkeeper_(setup, kMagic),
      pulses_(setup.link_timeout),
      has_called_(setup.size),
      listener_(listen_on(SocketAddress::resolve(setup.host_address, 0).front())),
      epoll_(Descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  epoll_event event{EPOLLIN, {nullptr}};
  if (!epoll_ || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener_.get(), &event) != 0) {
    fail_system("watching a TCP listener");
  }
  pulses_.prepare(listener_);
  accept_only_speakers(listener_);
}

Lifelines::~Lifelines() {
  for (Line& line : lines_) close(line);
  ::shutdown(listener_.get(), SHUT_RDWR);
}

void Lifelines::dial(int peer, const SocketAddress& address, const Nonce& challenge) {
  int error = 0;
  Descriptor socket = start_connect(address, error);
  if (!socket) {
    return owner_.on_ended(peer, unreachable(address.to_string(), error),
                           PulseWatch::is_silence(error));
  }
  pulses_.prepare(socket);
  limit_unanswered_time(socket, setup_.connect_timeout);
  watch(EPOLL_CTL_ADD, lines_.emplace_back(Line{std::move(socket), peer, address.to_string(), true,
                                                doorkeeper_.call(peer, challenge)}));
}

void Lifelines::knock(int peer) {
  const auto line = std::ranges::find_if(
      lines_, [&](const Line& one) { return one.socket && one.greeted && one.peer == peer; });
  if (line != lines_.end() && !send_signal(line->socket, Signal::knock)) end(*line, errno);
}

bool Lifelines::serve() {
  std::array<epoll_event, 64> events{};
  bool moved = false;
  for (int ready = events.size(); ready == std::ssize(events);) {
    ready = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (ready < 0 && errno != EINTR) fail_system("epoll_wait");
    for (int i = 0; i < ready; ++i) {
      auto* const line = static_cast<Line*>(events[i].data.ptr);
      line == nullptr ? accept_all() : attend(*line);
      moved = true;
    }
  }
  moved |= check_pulses();
  if (moved) std::erase_if(lines_, [](const Line& line) { return !line.socket; });
  return moved;
}

// Returns whether a line has ended.
bool Lifelines::check_pulses() {
  if (!pulses_.round_due()) return false;
  bool ended = false;
  for (Line& line : lines_) {
    if (!line.socket || line.peer == kStranger || !pulses_.has_stopped(line.socket, line.pulse)) {
      continue;
    }
    close(line);
    owner_.on_ended(line.peer, pulses_.verdict(), true);
    ended = true;
  }
  return ended;
}

void Lifelines::hang_up(int peer) noexcept {
  for (Line& line : lines_) {
    if (line.peer == peer) close(line);
  }
}

void Lifelines::accept_all() {
  const auto is_stranger = [](const Line& line) { return line.socket && line.peer == kStranger; };
  for (int calls = 0; calls < kMostCallsAtOnce; ++calls) {
    Descriptor socket = accept_from(listener_);
    if (!socket) return;
    if (std::ranges::count_if(lines_, is_stranger) >= setup_.size + kSpareStrangers) {
      close(*std::ranges::find_if(lines_, is_stranger));
    }
    watch(EPOLL_CTL_ADD, lines_.emplace_back(Line{std::move(socket)}));
    attend(lines_.back());
  }
}

void Lifelines::watch(int operation, Line& line) {
  epoll_event event{line.connecting ? EPOLLOUT : EPOLLIN, {&line}};
  if (::epoll_ctl(epoll_.get(), operation, line.socket.get(), &event) != 0) end(line, errno);
}

void Lifelines::attend(Line& line) {
  if (!line.socket) return;
  if (std::exchange(line.connecting, false)) {
    if (const int error = connect_error(line.socket)) return end(line, error);
    limit_unanswered_time(line.socket, {});
    return say(line.call, line.socket) ? watch(EPOLL_CTL_MOD, line) : end(line, errno);
  }
  if (line.greeted) return hear_signal(line);
  if (line.heard.hear(line.socket) == IncomingPassword::Heard::end) {
    return end(line, line.heard.error);
  }
  if (line.heard.whole()) judge_password(line);
}

void Lifelines::judge_password(Line& line) {
  const Password& heard = line.heard.password;
  const bool replies = line.dialled.empty();
  const bool proved =
      replies ? doorkeeper_.accepts_call(heard) : doorkeeper_.accepts_reply(line.call, heard);
  if (!proved || !owner_.admits(heard.from) || (replies && has_called_.at(heard.from))) {
    return end(line, 0);
  }
  line.peer = heard.from;
  line.greeted = true;
  if (replies) {
    has_called_[line.peer] = true;
    if (!say(doorkeeper_.reply_to(heard), line.socket)) return end(line, errno);
  }
  owner_.on_greeted(line.peer);
}

void Lifelines::hear_signal(Line& line) {
  Signal signal{};
  const ssize_t got = ::recv(line.socket.get(), &signal, sizeof signal, 0);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) return end(line, got == 0 ? 0 : errno);
  if (signal == Signal::answer) return owner_.on_knock_answered(line.peer);
  if (signal != Signal::knock) return end(line, EPROTO);
  if (!send_signal(line.socket, Signal::answer)) end(line, errno);
}

void Lifelines::end(Line& line, int error) {
  close(line);
  if (line.peer == kStranger) return;
  owner_.on_ended(line.peer,
                  line.greeted ? PulseWatch::describe_end(error) : unreachable(line.dialled, error),
                  PulseWatch::is_silence(error));
}

void Lifelines::close(Line& line) noexcept {
  if (!line.socket) return;
  // Closing would do neither of these while a forked child holds the socket too.
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, line.socket.get(), nullptr);
  ::shutdown(line.socket.get(), SHUT_RDWR);
  line.socket.reset();
}

}  // namespace ringfold::detail::ucx
