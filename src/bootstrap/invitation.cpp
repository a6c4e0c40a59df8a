#include "bootstrap/invitation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <charconv>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "base/wire.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/server.hpp"

namespace ringfold::detail {
namespace {

// Both keep an invitation within what a noticeboard takes.
constexpr std::size_t kMostAddresses = 7;
constexpr std::size_t kLongestExcuse = 400;

constexpr ErrorCode kNoError{};

std::string to_hex(const std::string& bytes) {
  return fmt::format("{:02x}",
                     fmt::join(std::vector<unsigned char>(bytes.begin(), bytes.end()), ""));
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    std::from_chars(text.data(), text.data() + 2, byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

// Returns the invitation: a token, a port, this host, and its addresses, best first.
std::string open_venue(const Launch& launch, const JoinOptions& options, Venue& venue) {
  std::vector<SocketAddress> addresses;
  if (!options.interface_name.empty()) {
    addresses.push_back(interface_address(options.interface_name));
  } else if (!launch.one_host) {
    addresses = outside_addresses();
  }
  const bool everywhere = options.interface_name.empty() && !addresses.empty();
  if (addresses.empty()) addresses.push_back(loopback_addresses().front());
  addresses.resize(std::min(addresses.size(), kMostAddresses));

  ServerSetup setup{
      {}, {}, options.timeout, Log(options.log_level, 0), options.token, options.link_timeout};
  setup.listeners.push_back(listen_on(everywhere ? wildcard_address() : addresses.front()));
  fill_random(setup.token);
  WireWriter invitation;
  invitation.value(setup.token).value(SocketAddress::of(setup.listeners.front()).port());
  invitation.text(host_identity()).value(everywhere);
  for (const SocketAddress& address : addresses) invitation.text(address.host());
  venue.hosted = host_server(std::move(setup));
  return invitation.bytes();
}

void read_invitation(WireReader invitation, Venue& venue) {
  venue.addresses.clear();
  venue.token = invitation.value<Token>();
  const auto port = invitation.value<std::uint16_t>();
  const bool same_host = invitation.text() == host_identity();
  if (invitation.value<std::uint8_t>() != 0 && same_host) {
    venue.addresses.push_back(loopback_addresses(port).front());
    return;
  }
  std::string_view text;
  for (std::size_t count = 0; count < kMostAddresses && !invitation.done(); ++count) {
    const std::optional<SocketAddress> address =
        parse_address(std::string(text = invitation.text()), port);
    // A container bridge has the same address on every host.
    if (address && (same_host || !is_own_address(*address))) venue.addresses.push_back(*address);
  }
  if (venue.addresses.empty()) {
    fail(ErrorCode::invalid_setting,
         "rank 0 is on another host or network namespace, and offers only {}; set RINGFOLD_IFNAME "
         "to an interface that joins the ranks",
         text);
  }
}

void read_note(const std::string& note, Venue& venue) {
  WireReader reader(note);
  if (reader.value<std::uint32_t>() != kProtocolVersion) {
    blame(ErrorCode::mismatch, 0, "runs another version of ringfold; give all ranks the same");
  }
  if (const auto code = reader.value<ErrorCode>(); code != kNoError) {
    blame(code, 0, "cannot open a rendezvous: {}", reader.text());
  }
  read_invitation(WireReader(reader.text()), venue);
}

}  // namespace

std::unique_ptr<Exchange> join_by_invitation(const Launch& launch, int rank, int size,
                                             const JoinOptions& options) {
  static std::atomic<int> jobs = 0;
  const std::string key = fmt::format("ringfold.{}", ++jobs);

  Venue venue{Venue::Kind::invitation};
  WireWriter note;
  note.value(kProtocolVersion);
  try {
    const std::string invitation = launch.is_first ? open_venue(launch, options, venue) : "";
    note.value(kNoError).text(invitation);
  } catch (const Error& error) {
    note.value(error.code()).text(std::string_view(error.what()).substr(0, kLongestExcuse));
  }

  const auto look = [&launch, key, own = to_hex(note.bytes()),
                     deadline = deadline_after(options.timeout)](Venue& found) {
    read_note(from_hex(launch.board->share(key, own, deadline)), found);
  };
  look(venue);
  if (launch.board->keeps_old_notes() && !launch.is_first) venue.look_again = look;
  return join_at(std::move(venue), rank, size, options);
}

}  // namespace ringfold::detail
