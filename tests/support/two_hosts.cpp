#include "tests/support/two_hosts.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>

#include <cstdlib>
#include <fstream>

#include "tests/support/memory_store.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {

TwoHosts::TwoHosts() {
  const std::string user = fmt::format("0 {} 1", getuid());
  EXPECT(unshare(CLONE_NEWUSER) == 0);
  write_file("/proc/self/uid_map", user);
  for (detail::Descriptor& host : hosts_) {
    EXPECT(unshare(CLONE_NEWNET) == 0);
    host.reset(open("/proc/self/ns/net", O_RDONLY));
    // Like a container bridge: listed first, at the same address everywhere, and leading nowhere.
    shell(
        "ip link set lo up; ip link add decoy type veth peer name end; ip link set end up;"
        "ip addr add 172.17.0.1/16 dev decoy; ip link set decoy up");
  }
  shell(fmt::format("ip link add wire type veth peer name wire netns /proc/self/fd/{}",
                    hosts_[0].get()));
  for (const int host : {1, 0}) {
    enter(host);
    shell(
        fmt::format("ip addr add 10.9.0.{0}/24 dev wire; ip addr add fd09::{0}/64 dev wire nodad;"
                    "ip link set wire up; ip route add default dev wire",
                    host + 1));
  }
  for (const int host : {1, 0}) {
    enter(host);
    shell("timeout 30 sh -c 'until ip link show wire | grep -q \"state UP\"; do sleep 0.01; done'");
  }
}

void TwoHosts::enter(int host) const { EXPECT(setns(hosts_[host].get(), CLONE_NEWNET) == 0); }

void TwoHosts::move_to(int host) const {
  enter(host);
  EXPECT(unshare(CLONE_NEWNS) == 0 && mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0);
}

void TwoHosts::cut() const {
  enter(1);
  shell("ip link set wire down");
  enter(0);
}

void TwoHosts::write_file(const char* path, const std::string& text) {
  EXPECT((std::ofstream(path) << text << std::flush).good());
}

void TwoHosts::shell(const std::string& commands) {
  EXPECT(std::system(("PATH=$PATH:/usr/sbin:/sbin; set -e; " + commands).c_str()) == 0);
}

std::string run_on_two_hosts(const std::function<void(const TwoHosts&)>& body) {
  MemoryStore notes;
  std::string failures = run_ranks(1, Ranks::processes, [&](int) {
    const TwoHosts hosts;
    notes.set("ready", "");
    body(hosts);
  });
  if (notes.get("ready")) return failures;
  fmt::print("SKIPPED: no private network namespaces here: {}\n", failures);
  return {};
}

}  // namespace ringfold::test
