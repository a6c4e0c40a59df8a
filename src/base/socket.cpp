#include "base/socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <limits>
#include <memory>

#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

template <typename Form>
Form view_as(const sockaddr_storage& storage) {
  Form form;
  std::memcpy(&form, &storage, sizeof form);
  return form;
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

SocketAddress::SocketAddress(const sockaddr* address, socklen_t length)
    : length_(std::min<socklen_t>(length, sizeof storage_)) {
  std::memcpy(&storage_, address, length_);
  const auto six = view_as<sockaddr_in6>(storage_);
  if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return;
  sockaddr_in four{};
  four.sin_family = AF_INET;
  four.sin_port = six.sin6_port;
  std::memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
  storage_ = {};
  std::memcpy(&storage_, &four, sizeof four);
  length_ = sizeof four;
}

std::vector<SocketAddress> SocketAddress::resolve(const std::string& host, std::uint16_t port) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string name = bracketed ? host.substr(1, host.size() - 2) : host;
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = bracketed ? AI_NUMERICHOST : 0;
  addrinfo* first = nullptr;
  if (const int status = getaddrinfo(name.c_str(), nullptr, &hints, &first); status != 0) {
    const std::string why = status == EAI_SYSTEM ? describe_errno(errno) : gai_strerror(status);
    fail(ErrorCode::system, "cannot resolve \"{}\": {}", host, why);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(SocketAddress(entry->ai_addr, entry->ai_addrlen).with_port(port));
  }
  return addresses;
}

SocketAddress SocketAddress::of(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (getsockname(socket.get(), address, &length) != 0) fail_system("getsockname");
  return {address, length};
}

SocketAddress SocketAddress::peer_of(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  if (getpeername(socket.get(), address, &length) != 0) return {};
  return {address, length};
}

SocketAddress SocketAddress::with_port(std::uint16_t port) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  auto head = view_as<sockaddr_in>(storage_);
  head.sin_port = htons(port);
  SocketAddress copy = *this;
  std::memcpy(&copy.storage_, &head, sizeof head);
  return copy;
}

bool SocketAddress::is_loopback() const {
  if (family() == AF_INET) {
    return ntohl(view_as<sockaddr_in>(storage_).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  const auto six = view_as<sockaddr_in6>(storage_);
  return family() == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&six.sin6_addr);
}

std::string SocketAddress::host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(get(), length_, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::uint16_t SocketAddress::port() const { return ntohs(view_as<sockaddr_in>(storage_).sin_port); }

std::string SocketAddress::to_string() const {
  return family() == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                              : fmt::format("{}:{}", host(), port());
}

Descriptor try_listen_on(const SocketAddress& address, int& error) {
  Descriptor listener =
      Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | kSocketFlags, 0); });
  if (listener) {
    // A port must be usable again while connections of its last job linger in TIME_WAIT.
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.family() == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // The kernel lowers the backlog to its own limit.
    if (bind(listener.get(), address.get(), address.length()) == 0 &&
        listen(listener.get(), std::numeric_limits<int>::max()) == 0) {
      error = 0;
      return listener;
    }
  }
  error = errno;
  return {};
}

Descriptor listen_on(const SocketAddress& address) {
  int error = 0;
  Descriptor listener = try_listen_on(address, error);
  if (!listener) {
    fail(ErrorCode::system, "cannot listen on {}: {}", address.to_string(), describe_errno(error));
  }
  return listener;
}

void accept_only_speakers(const Descriptor& listener) {
  set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 30);
}

Descriptor accept_from(const Descriptor& listener) {
  for (;;) {
    Descriptor connection =
        Descriptor::open([&] { return accept4(listener.get(), nullptr, nullptr, kSocketFlags); });
    if (connection) {
      set_option(connection, IPPROTO_TCP, TCP_NODELAY, 1);
      return connection;
    }
    if (errno == EMFILE) {
      fail(ErrorCode::system, "cannot accept a connection: too many open files; raise `ulimit -n`");
    }
    if (errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) fail_system("accept");
    if (errno != EINTR && errno != ECONNABORTED) return {};
  }
}

Descriptor start_connect(const SocketAddress& address, int& error) {
  Descriptor connection =
      Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | kSocketFlags, 0); });
  if (connection) {
    set_option(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    // Or the port that the kernel picks here would be closed to listeners until TIME_WAIT ends.
    set_option(connection, SOL_SOCKET, SO_REUSEADDR, 1);
    if (connect(connection.get(), address.get(), address.length()) == 0 || errno == EINPROGRESS ||
        errno == EINTR) {
      error = 0;
      return connection;
    }
  }
  error = errno;
  return {};
}

void limit_unanswered_time(const Descriptor& socket, std::chrono::milliseconds limit) {
  const auto most = std::min<std::int64_t>(limit.count(), std::numeric_limits<int>::max());
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(most));
}

int connect_error(const Descriptor& socket) {
  int error = 0;
  socklen_t length = sizeof error;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
}

}  // namespace ringfold::detail
