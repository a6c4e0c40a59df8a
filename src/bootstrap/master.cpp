#include "bootstrap/master.hpp"

#include <strings.h>

#include <algorithm>
#include <cerrno>

#include "base/errors.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/server.hpp"

namespace ringfold::detail {
namespace {

bool is_localhost(const std::string& host) { return strcasecmp(host.c_str(), "localhost") == 0; }

std::vector<SocketAddress> addresses_to_call(const std::string& host, std::uint16_t port) {
  if (is_localhost(host)) return loopback_addresses(port);
  try {
    return SocketAddress::resolve(host, port);
  } catch (const Error& error) {
    fail(ErrorCode::invalid_setting,
         "MASTER_ADDR must be the name or address of rank 0's host, with no port: {}",
         error.what());
  }
}

std::vector<SocketAddress> addresses_to_listen_on(const std::string& host, std::uint16_t port) {
  if (is_localhost(host)) return loopback_addresses(port);
  const std::optional<SocketAddress> literal = parse_address(host, port);
  if (!literal || !literal->is_loopback()) return {wildcard_address(port)};
  std::vector<SocketAddress> addresses = loopback_addresses(port);
  const auto is_literal = [&](const SocketAddress& each) { return each.host() == literal->host(); };
  if (std::none_of(addresses.begin(), addresses.end(), is_literal)) addresses.push_back(*literal);
  return addresses;
}

// Empty if one of the addresses is in use.
std::vector<Descriptor> listen_on_all(const std::vector<SocketAddress>& addresses) {
  std::vector<Descriptor> listeners;
  for (const SocketAddress& address : addresses) {
    int error = 0;
    listeners.push_back(try_listen_on(address, error));
    if (error == EADDRINUSE) return {};
    if (error != 0) {
      const bool bad_setting = error == EACCES || error == EADDRNOTAVAIL;
      fail(bad_setting ? ErrorCode::invalid_setting : ErrorCode::system,
           "cannot listen on {}: {}{}", address.to_string(), describe_errno(error),
           bad_setting ? "; change MASTER_ADDR or MASTER_PORT" : "");
    }
  }
  return listeners;
}

// Null if another rank 0 has the port. Joining that one shows all ranks the double claim.
std::shared_ptr<HostedServer> open_master(const std::string& host, std::uint16_t port,
                                          const std::vector<SocketAddress>& to_call,
                                          const Token& token, const JoinOptions& options) {
  const std::vector<SocketAddress> addresses = addresses_to_listen_on(host, port);
  // Two that start to listen at the same moment may both be refused, so one refusal is not final.
  const Patience patience(std::chrono::milliseconds(250));
  for (;; patience.pause()) {
    std::vector<Descriptor> listeners = listen_on_all(addresses);
    if (!listeners.empty()) {
      return host_server({std::move(listeners), token, kNoTimeout, Log(options.log_level, 0),
                          options.token, options.link_timeout});
    }
    if (std::any_of(to_call.begin(), to_call.end(), rendezvous_answers)) return nullptr;
    if (patience.expired()) {
      fail(ErrorCode::invalid_setting,
           "port {} is in use by something that is not ringfold; choose another MASTER_PORT", port);
    }
  }
}

}  // namespace

std::unique_ptr<Exchange> join_at_master(const std::string& host, std::uint16_t port, int rank,
                                         int size, const JoinOptions& options, const Token& token) {
  check_rank(rank, size);
  Venue venue{Venue::Kind::master, addresses_to_call(host, port), token};
  if (rank == 0) venue.hosted = open_master(host, port, venue.addresses, token, options);
  auto exchange = join_at(std::move(venue), rank, size, options);
  if (rank == 0 && options.token.empty() &&
      !addresses_to_listen_on(host, port).front().is_loopback()) {
    Log(options.log_level, rank)(
        LogLevel::warn,
        "this job has no secret, so whoever could reach port {} could have joined it; give all "
        "ranks the same RINGFOLD_TOKEN, or on one host use MASTER_ADDR=localhost",
        port);
  }
  return exchange;
}

}  // namespace ringfold::detail
