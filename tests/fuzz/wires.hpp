// Both ends of loopback connections that a target makes for itself.
#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <string>
#include <string_view>

#include "base/socket.hpp"
#include "frame.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::fuzz {

// Hands out the input piece by piece, and zeros once it has run out.
class Script {
 public:
  explicit Script(std::string_view input) : rest_(input) {}

  bool done() const { return rest_.empty(); }
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  unsigned byte() { return done() ? 0 : static_cast<unsigned char>(take(1).front()); }
  // From -128 to 127.
  int number() { return static_cast<int>(byte() ^ 128) - 128; }
  std::string_view piece() { return take(byte()); }
  std::string_view rest() { return take(rest_.size()); }

 private:
  std::string_view rest_;
};

// What Script::piece() reads.
inline std::string piece(const std::string& bytes) {
  return static_cast<char>(bytes.size()) + bytes;
}

inline detail::SocketAddress loopback(std::uint16_t port = 0) {
  static const detail::SocketAddress address = detail::SocketAddress::resolve("127.0.0.1", 0)[0];
  return address.with_port(port);
}

inline transport::Setup setup_of(int rank) {
  return {.rank = rank, .size = 2, .secret = {std::byte{7}}, .host_address = "127.0.0.1"};
}

inline bool is_ready(const detail::Descriptor& socket, short event, int milliseconds = 0) {
  pollfd watched{socket.get(), event, 0};
  int ready = 0;
  while ((ready = ::poll(&watched, 1, milliseconds)) < 0 && errno == EINTR) continue;
  return ready > 0;
}

inline void await(const detail::Descriptor& socket, short event) {
  expect(is_ready(socket, event, 20'000), "an answer comes");
}

// Closing then resets it. Otherwise ports would soon run out.
inline detail::Descriptor fleeting(detail::Descriptor socket) {
  const linger at_once{1, 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  return socket;
}

// Empty if it is refused.
inline detail::Descriptor dial(const detail::SocketAddress& address) {
  int error = 0;
  detail::Descriptor socket = start_connect(address, error);
  if (socket) await(socket, POLLOUT);
  return socket && connect_error(socket) == 0 ? fleeting(std::move(socket)) : detail::Descriptor();
}

inline detail::Descriptor pick_up(const detail::Descriptor& listener) {
  await(listener, POLLIN);
  return fleeting(accept_from(listener));
}

// Returns how much the socket took.
inline std::size_t put(const detail::Descriptor& socket, std::string_view bytes) {
  const ssize_t taken = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return taken > 0 ? static_cast<std::size_t>(taken) : 0;
}

template <typename Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

inline std::uint16_t port_in(const std::string& listener) {
  return static_cast<std::uint16_t>(std::stoi(listener.substr(listener.rfind(':') + 1)));
}

}  // namespace ringfold::fuzz
