#include "settings.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

namespace ringfold::detail::nccl {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool consume(std::string_view& text, char first) {
  if (!text.starts_with(first)) return false;
  text.remove_prefix(1);
  return true;
}

// The filter lists prefixes; "^" in front excludes them, and "=" after that makes them whole names.
bool selects(std::string_view filter, std::string_view name) {
  const bool excluding = consume(filter, '^');
  const bool whole = consume(filter, '=');
  do {
    const std::string_view item = filter.substr(0, filter.find(','));
    if (!item.empty() && (whole ? name == item : name.starts_with(item))) return !excluding;
    filter.remove_prefix(item.size());
  } while (consume(filter, ','));
  return excluding;
}

// Loopback is the last resort, since no other host can reach it.
std::string select_interface(std::string_view filter) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0)
    throw std::system_error(errno, std::generic_category(), "listing the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::string loopback;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (!selects(filter, entry->ifa_name)) continue;
    if ((entry->ifa_flags & IFF_LOOPBACK) == 0) return entry->ifa_name;
    loopback = entry->ifa_name;
  }
  if (loopback.empty()) {
    fail(ncclInvalidUsage,
         "NCCL_SOCKET_IFNAME is \"{}\", which selects no interface that is up and has an address",
         filter);
  }
  return loopback;
}

}  // namespace

Options options_from_environment() {
  const std::string_view filter = variable("NCCL_SOCKET_IFNAME");
  if (filter.empty() || !variable("RINGFOLD_IFNAME").empty()) return {};
  return {.interface_name = select_interface(filter)};
}

bool is_blocking(const ncclConfig_t* config, bool otherwise) {
  if (config == nullptr) return otherwise;
  // Every version of the struct has the fields that are read here.
  constexpr ncclConfig_t kInitial = NCCL_CONFIG_INITIALIZER;
  if (config->magic != kInitial.magic)
    fail(ncclInvalidArgument, "the config did not start from NCCL_CONFIG_INITIALIZER");
  if (config->blocking == NCCL_CONFIG_UNDEF_INT) return otherwise;
  if (config->blocking != 0 && config->blocking != 1)
    fail(ncclInvalidArgument, "the config's `blocking` is {}, but must be 0 or 1",
         config->blocking);
  return config->blocking == 1;
}

}  // namespace ringfold::detail::nccl
