#include "bootstrap/interfaces.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <sstream>

#include "base/errors.hpp"

namespace ringfold::detail {
namespace {

struct Interface {
  std::string name;
  SocketAddress address;
  bool has_carrier = false;
};

// A link-local address comes last, since its zone means nothing on another host.
int preference(const SocketAddress& address) {
  if (address.family() == AF_INET) return 0;
  return address.host().find('%') == std::string::npos ? 1 : 2;
}

// One entry for each address of each interface that is up, the most useful first.
std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_system("listing the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const int family = entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const socklen_t length = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    interfaces.push_back(
        {entry->ifa_name, {entry->ifa_addr, length}, (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  std::stable_sort(interfaces.begin(), interfaces.end(), [](const auto& a, const auto& b) {
    return preference(a.address) < preference(b.address);
  });
  return interfaces;
}

// Adds the interfaces of the routes with an empty prefix, from one of the kernel's tables.
void add_default_routes(const char* table, std::size_t name_column, std::size_t prefix_column,
                        std::vector<std::string>& names) {
  std::ifstream file(table);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::vector<std::string> columns;
    for (std::string word; words >> word;) columns.push_back(word);
    if (columns.size() > std::max(name_column, prefix_column) &&
        columns[prefix_column].find_first_not_of('0') == std::string::npos) {
      names.push_back(columns[name_column]);
    }
  }
}

bool can_bind(const SocketAddress& address) {
  const Descriptor probe =
      Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
  return probe && bind(probe.get(), address.get(), address.length()) == 0;
}

SocketAddress literal(const char* text) { return SocketAddress::resolve(text, 0).front(); }

}  // namespace

std::optional<SocketAddress> parse_address(const std::string& text, std::uint16_t port) {
  try {
    const bool bracketed = text.starts_with('[') && text.ends_with(']');
    return SocketAddress::resolve(bracketed ? text : "[" + text + "]", port).front();
  } catch (const Error&) {
    return std::nullopt;
  }
}

SocketAddress interface_address(const std::string& name) {
  const std::optional<SocketAddress> numeric = parse_address(name);
  if (numeric && numeric->is_loopback() && can_bind(*numeric)) return *numeric;
  std::string known;
  for (const Interface& interface : list_interfaces()) {
    const std::string host = interface.address.host();
    if (interface.name == name || (numeric && numeric->host() == host)) return interface.address;
    known += fmt::format("{}{} ({})", known.empty() ? "" : ", ", interface.name, host);
  }
  fail(ErrorCode::invalid_setting,
       "RINGFOLD_IFNAME is \"{}\", which is no interface or address of this host; it has {}", name,
       known.empty() ? "none that is up" : known);
}

SocketAddress default_address() {
  std::vector<Interface> interfaces = list_interfaces();
  std::erase_if(interfaces, [](const Interface& interface) {
    return interface.address.is_loopback() || !interface.has_carrier;
  });
  std::vector<std::string> routed;
  add_default_routes("/proc/thread-self/net/route", 0, 7, routed);
  add_default_routes("/proc/thread-self/net/ipv6_route", 9, 1, routed);
  for (const std::string& name : routed) {
    for (const Interface& interface : interfaces) {
      if (interface.name == name) return interface.address;
    }
  }
  return interfaces.empty() ? loopback_addresses().front() : interfaces.front().address;
}

std::vector<SocketAddress> outside_addresses() {
  std::vector<SocketAddress> addresses;
  for (const Interface& interface : list_interfaces()) {
    const SocketAddress& address = interface.address;
    if (interface.has_carrier && !address.is_loopback() && preference(address) < 2) {
      addresses.push_back(address);
    }
  }
  const std::string usual = default_address().host();
  std::stable_partition(addresses.begin(), addresses.end(),
                        [&](const SocketAddress& address) { return address.host() == usual; });
  return addresses;
}

bool is_own_address(const SocketAddress& address) {
  return address.is_loopback() || std::ranges::any_of(list_interfaces(), [&](const Interface& own) {
           return own.address.host() == address.host();
         });
}

std::vector<SocketAddress> loopback_addresses(std::uint16_t port) {
  std::vector<SocketAddress> addresses;
  for (const SocketAddress& address : {literal("127.0.0.1"), literal("::1")}) {
    if (can_bind(address)) addresses.push_back(address.with_port(port));
  }
  // Whoever uses it then reports what is wrong.
  if (addresses.empty()) addresses.push_back(literal("127.0.0.1").with_port(port));
  return addresses;
}

SocketAddress wildcard_address(std::uint16_t port) {
  const SocketAddress both = literal("::");
  return (can_bind(both) ? both : literal("0.0.0.0")).with_port(port);
}

}  // namespace ringfold::detail
