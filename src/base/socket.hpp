// IPv4 and IPv6 stream sockets. All are non-blocking and close-on-exec.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace ringfold::detail {

class SocketAddress {
 public:
  SocketAddress() = default;
  // An IPv4 address in IPv6 form, as a dual-stack socket reports it, becomes plain IPv4.
  SocketAddress(const sockaddr* address, socklen_t length);

  // Every address of a host name or numeric address, which may be in brackets. Throws if none.
  static std::vector<SocketAddress> resolve(const std::string& host, std::uint16_t port);

  // The address that a socket is bound to.
  static SocketAddress of(const Descriptor& socket);
  // The other end of a connection; of family AF_UNSPEC if the connection is gone.
  static SocketAddress peer_of(const Descriptor& socket);

  SocketAddress with_port(std::uint16_t port) const;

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

// Port 0 picks a free one, and "::" takes IPv4 too. Throws, naming the address, if it cannot be
// bound.
Descriptor listen_on(const SocketAddress& address);

// As listen_on(), but returns an empty descriptor and sets `error` to the errno value.
Descriptor try_listen_on(const SocketAddress& address, int& error);

// Has the kernel keep callers back, for half a minute, until they have said something. Silent ones
// then cannot crowd out one who is about to speak.
void accept_only_speakers(const Descriptor& listener);

// The next waiting connection, or an empty descriptor. Nagle's algorithm is off. Throws if the
// process is out of descriptors or memory.
Descriptor accept_from(const Descriptor& listener);

// Starts to connect, with Nagle's algorithm off. The socket polls writable once that has ended,
// and connect_error() then tells how. Returns an empty descriptor and sets `error` if it failed at
// once.
Descriptor start_connect(const SocketAddress& address, int& error);

// Ends the attempt after this long. Lift it with zero once connected, or it would also end a
// connection whose peer does not read.
void limit_unanswered_time(const Descriptor& socket, std::chrono::milliseconds limit);

// 0, or the errno value that ended the attempt.
int connect_error(const Descriptor& socket);

}  // namespace ringfold::detail
