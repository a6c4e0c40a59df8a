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

std::string unreachable(const std::string& address, int error) {
  return fmt::format("has left, or cannot be reached at {} ({})", address,
                     error != 0 ? describe_errno(error) : "no rank of this job answers");
}

}  // namespace

Lifelines::Lifelines(const transport::Setup& setup, Owner& owner)
    : setup_(setup),
      owner_(owner),
      listener_(listen_on(SocketAddress::resolve(setup.host_address, 0).front())),
      epoll_(Descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  epoll_event event{EPOLLIN, {nullptr}};
  if (!epoll_ || ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, listener_.get(), &event) != 0) {
    fail_system("watching a TCP listener");
  }
}

Lifelines::~Lifelines() {
  for (Line& line : lines_) close(line);
  ::shutdown(listener_.get(), SHUT_RDWR);
}

void Lifelines::dial(int peer, const SocketAddress& address) {
  int error = 0;
  Descriptor socket = start_connect(address, error);
  if (!socket) return owner_.on_ended(peer, unreachable(address.to_string(), error));
  watch(EPOLL_CTL_ADD,
        lines_.emplace_back(Line{std::move(socket), peer, address.to_string(), true}));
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
  if (moved) std::erase_if(lines_, [](const Line& line) { return !line.socket; });
  return moved;
}

void Lifelines::hang_up(int peer) noexcept {
  for (Line& line : lines_) {
    if (line.peer == peer) close(line);
  }
}

void Lifelines::accept_all() {
  const auto is_stranger = [](const Line& line) { return line.socket && line.peer == kStranger; };
  while (Descriptor socket = accept_from(listener_)) {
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
    return say_hello(line) ? watch(EPOLL_CTL_MOD, line) : end(line, errno);
  }
  // Nothing follows the Hello.
  char excess = 0;
  const std::size_t missing = sizeof(Hello) - line.heard_bytes;
  char* const place =
      missing > 0 ? reinterpret_cast<char*>(&line.heard) + line.heard_bytes : &excess;
  const ssize_t got = ::recv(line.socket.get(), place, std::max<std::size_t>(missing, 1), 0);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) return end(line, got == 0 ? 0 : errno);
  if (missing == 0) return end(line, EPROTO);
  line.heard_bytes += got;
  if (line.heard_bytes == sizeof(Hello)) judge_hello(line);
}

// A new socket takes so little whole.
bool Lifelines::say_hello(const Line& line) const {
  const Hello hello{.job_id = setup_.job_id, .from = setup_.rank, .to = line.peer};
  return ::send(line.socket.get(), &hello, sizeof hello, MSG_NOSIGNAL) == sizeof hello;
}

void Lifelines::judge_hello(Line& line) {
  const bool answers = line.dialled.empty();
  const int peer = answers ? line.heard.from : line.peer;
  if (line.heard != Hello{.job_id = setup_.job_id, .from = peer, .to = setup_.rank} ||
      !owner_.admits(peer)) {
    line.heard_bytes = 0;
    return end(line, 0);
  }
  line.peer = peer;
  if (answers && !say_hello(line)) return end(line, errno);
  owner_.on_greeted(peer);
}

void Lifelines::end(Line& line, int error) {
  close(line);
  if (line.peer == kStranger) return;
  if (line.heard_bytes < sizeof(Hello)) {
    return owner_.on_ended(line.peer, unreachable(line.dialled, error));
  }
  const bool closed = error == 0 || error == ECONNRESET || error == EPIPE;
  owner_.on_ended(line.peer, closed ? "closed its connection"
                                    : "lost its connection: " + describe_errno(error));
}

void Lifelines::close(Line& line) noexcept {
  if (!line.socket) return;
  // Closing would do neither of these while a forked child holds the socket too.
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, line.socket.get(), nullptr);
  ::shutdown(line.socket.get(), SHUT_RDWR);
  line.socket.reset();
}

}  // namespace ringfold::detail::ucx
