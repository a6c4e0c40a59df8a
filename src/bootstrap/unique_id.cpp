// Start-up from a unique id, whose creator hosts the rendezvous.

#include <bit>
#include <cstring>

#include "base/errors.hpp"
#include "base/system.hpp"
#include "bootstrap/client.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/server.hpp"

namespace ringfold::detail {
namespace {

struct IdFields {
  std::uint64_t magic = kMagic;
  std::uint32_t version = kProtocolVersion;
  std::uint16_t port = 0;
  std::uint16_t on_all_addresses = 0;  // So that ranks of the creator's host can use loopback.
  Token token{};
  std::uint64_t host = 0;  // The digest of the creator's host_identity().
  std::array<char, 80> address{};
  std::uint64_t checksum = 0;
};
static_assert(sizeof(IdFields) == sizeof(UniqueId::bytes));
static_assert(std::has_unique_object_representations_v<IdFields>);

// FNV-1a: unlike std::hash, the same in every build.
std::uint64_t digest(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

std::uint64_t checksum_of(const IdFields& fields) {
  return digest({reinterpret_cast<const char*>(&fields), offsetof(IdFields, checksum)});
}

[[noreturn]] void fail_garbled() {
  fail(ErrorCode::invalid_argument,
       "the unique id is garbled; pass on all {} bytes of one from UniqueId::create, unchanged",
       sizeof(UniqueId::bytes));
}

IdFields read_fields(const UniqueId& id) {
  if (id.bytes == UniqueId().bytes) {
    fail(ErrorCode::invalid_argument,
         "the unique id is all zeros; make one with UniqueId::create and copy it to every rank");
  }
  const auto fields = std::bit_cast<IdFields>(id.bytes);
  if (fields.magic != kMagic || fields.checksum != checksum_of(fields)) fail_garbled();
  if (fields.version != kProtocolVersion) {
    fail(ErrorCode::invalid_argument,
         "the unique id comes from another version of ringfold; give all ranks the same");
  }
  return fields;
}

SocketAddress address_to_call(const IdFields& fields) {
  const bool same_host = fields.host == digest(host_identity());
  if (same_host && fields.on_all_addresses != 0) return loopback_addresses(fields.port).front();
  const std::string text(fields.address.data(),
                         strnlen(fields.address.data(), fields.address.size()));
  const std::optional<SocketAddress> address = parse_address(text, fields.port);
  if (!address || (!same_host && address->is_loopback())) {
    fail(ErrorCode::invalid_argument,
         "the unique id was created on another host, at {}, which cannot be reached from here; "
         "set RINGFOLD_IFNAME there to an interface that can",
         text);
  }
  return *address;
}

}  // namespace

UniqueId open_rendezvous(const JoinOptions& options) {
  const bool chosen = !options.interface_name.empty();
  const SocketAddress address =
      chosen ? interface_address(options.interface_name) : default_address();
  IdFields fields;
  fields.on_all_addresses = !chosen && !address.is_loopback();
  ServerSetup setup{{},
                    {},
                    options.timeout,
                    Log(options.log_level, Error::kNoRank),
                    options.token,
                    options.link_timeout};
  setup.listeners.push_back(listen_on(fields.on_all_addresses != 0 ? wildcard_address() : address));
  fill_random(setup.token);

  fields.port = SocketAddress::of(setup.listeners.front()).port();
  fields.token = setup.token;
  fields.host = digest(host_identity());
  address.host().copy(fields.address.data(), fields.address.size());
  fields.checksum = checksum_of(fields);
  host_server(std::move(setup));
  return {std::bit_cast<decltype(UniqueId::bytes)>(fields)};
}

std::unique_ptr<Exchange> join_by_unique_id(const UniqueId& id, int rank, int size,
                                            const JoinOptions& options) {
  const IdFields fields = read_fields(id);
  return join_at({Venue::Kind::unique_id,
                  {address_to_call(fields)},
                  fields.token,
                  find_hosted_server(fields.token)},
                 rank, size, options);
}

}  // namespace ringfold::detail
