// IPv4 and IPv6 stream sockets. All are non-blocking and close-on-exec.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace ringfold::detail {

class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const sockaddr* address, socklen_t length);

  // Every address of a host name or numeric address, which may be in brackets. Throws if none.
  static std::vector<SocketAddress> resolve(const std::string& host, std::uint16_t port);

  // The address that a socket is bound to.
  static SocketAddress of(const Descriptor& socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t length() const { return length_; }
  int family() const { return storage_.ss_family; }
  bool is_loopback() const;

  // Numeric, without brackets.
  std::string host() const;
  std::uint16_t port() const;
  // "127.0.0.1:80" or "[::1]:80".
  std::string to_string() const;

 private:
  sockaddr_storage storage_{};
  socklen_t length_ = 0;
};

// Port 0 picks a free one. Throws, naming the address, if it cannot be bound.
Descriptor listen_on(const SocketAddress& address);

// The next waiting connection, or an empty descriptor. Nagle's algorithm is off.
Descriptor accept_from(const Descriptor& listener);

// Starts to connect, with Nagle's algorithm off. The socket polls writable once that has ended,
// and connect_error() then tells how. Returns an empty descriptor and sets `error` if it failed at
// once.
Descriptor start_connect(const SocketAddress& address, int& error);

// 0, or the errno value that ended the attempt.
int connect_error(const Descriptor& socket);

}  // namespace ringfold::detail
