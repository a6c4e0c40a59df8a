#pragma once

#include <sys/socket.h>

#include <cerrno>

#include "base/descriptor.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::detail::tcp {

// A Hello on its way in.
struct Greeting {
  enum class Heard { part, whole, end };

  Hello hello;
  std::size_t bytes = 0;

  // Reads no further than the Hello, since frames may follow it.
  Heard hear(const Descriptor& socket) {
    const ssize_t got =
        ::recv(socket.get(), reinterpret_cast<char*>(&hello) + bytes, sizeof hello - bytes, 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return Heard::part;
    if (got <= 0) return Heard::end;
    bytes += static_cast<std::size_t>(got);
    return bytes == sizeof hello ? Heard::whole : Heard::part;
  }
};

}  // namespace ringfold::detail::tcp
