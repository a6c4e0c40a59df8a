// The transports that the conformance suite runs on. A new one needs a line here and nothing else.
#include "base/socket.hpp"
#include "tests/transports/harness.hpp"
#include "transports/tcp/tcp.hpp"

namespace ringfold::test {
namespace {

bool has_ipv6_loopback() {
  try {
    return static_cast<bool>(detail::listen_on(detail::SocketAddress::resolve("::1", 0).front()));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::vector<Subject> subjects() {
  std::vector<Subject> all{{"tcp over IPv4", detail::make_tcp_transport}};
  if (has_ipv6_loopback()) all.push_back({"tcp over IPv6", detail::make_tcp_transport, "::1"});
  return all;
}

}  // namespace ringfold::test
