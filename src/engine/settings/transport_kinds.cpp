#include "engine/settings/transport_kinds.hpp"

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "base/fork.hpp"
#include "base/system.hpp"
#include "bootstrap/exchange.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace ringfold::detail {
namespace {

constexpr std::string_view kModulePrefix = "transport_";

constexpr transport::Module kSharedMemory{.summary = "shared memory, within one host",
                                          .make = make_shm_transport};
constexpr transport::Module kTcp{.summary = "TCP over IPv4 or IPv6", .make = make_tcp_transport};

}  // namespace

std::vector<std::string> added_transports(const ModulePath& path) {
  std::vector<std::string> names = find_modules(kModulePrefix, path);
  std::erase_if(names, [](const std::string& name) {
    return std::count(std::begin(kHostTransports), std::end(kHostTransports), name) != 0;
  });
  return names;
}

bool worth_trying(std::string_view transport, const Exchange& exchange) {
  if (transport == kUcxTransport) return has_rdma_device();
  return transport != kMpiTransport || exchange.has_transport();
}

const transport::Module& transport_module(std::string_view transport, const ModulePath& path) {
  if (transport == kSharedMemoryTransport) return kSharedMemory;
  if (transport == kTcpTransport) return kTcp;
  const auto& module = *static_cast<const transport::Module*>(load_module(
      fmt::format("{}{}", kModulePrefix, transport), "ringfold_transport_module", path));
  if (module.interface_version != transport::kInterfaceVersion) {
    fail(ErrorCode::unsupported,
         "the {} transport was built for version {} of the interface, but this ringfold has "
         "version {}: build it again",
         transport, module.interface_version, transport::kInterfaceVersion);
  }
  return module;
}

std::string why_no_single_copy() { return single_copy_obstacle(); }

std::string_view joined_names(std::span<const std::string_view> names) {
  std::string joined;
  for (const std::string_view name : names) joined.append(joined.empty() ? "" : "+").append(name);
  const ForkLock lock;
  static auto* const known = new std::set<std::string>;
  return *known->insert(joined.empty() ? "none" : joined).first;
}

}  // namespace ringfold::detail
