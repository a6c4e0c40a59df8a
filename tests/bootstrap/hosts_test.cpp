// Jobs on two hosts, which are private network namespaces joined by a veth pair.

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <cstdlib>
#include <fstream>

#include "bootstrap/client.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/invitation.hpp"
#include "bootstrap/master.hpp"
#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

constexpr std::uint16_t kPort = 29500;

void write_file(const char* path, const std::string& text) {
  EXPECT((std::ofstream(path) << text << std::flush).good());
}

void shell(const std::string& commands) {
  EXPECT(std::system(("PATH=$PATH:/usr/sbin:/sbin; set -e; " + commands).c_str()) == 0);
}

// Makes both hosts, and leaves this process on the first.
class TwoHosts {
 public:
  TwoHosts() {
    const std::string user = fmt::format("0 {} 1", getuid());
    EXPECT(unshare(CLONE_NEWUSER) == 0);
    write_file("/proc/self/uid_map", user);
    for (Descriptor& host : hosts_) {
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
      shell(
          "timeout 30 sh -c 'until ip link show wire | grep -q \"state UP\"; do sleep 0.01; done'");
    }
  }

  void enter(int host) const { EXPECT(setns(hosts_[host].get(), CLONE_NEWNET) == 0); }

 private:
  Descriptor hosts_[2];
};

void check_on_two_hosts(const std::function<void(const TwoHosts&)>& body) {
  MemoryStore notes;
  const std::string failures = run_ranks(1, Ranks::processes, [&](int) {
    const TwoHosts hosts;
    notes.set("ready", "");
    body(hosts);
  });
  if (notes.get("ready")) {
    INFO(failures);
    CHECK(failures.empty());
  } else {
    WARN("SKIPPED: no private network namespaces here: " << failures);
  }
}

// Ranks 0 and 1 are on the first host, and ranks 2 and 3 on the second.
void run_job(const TwoHosts& hosts, const std::string& network,
             const std::function<std::unique_ptr<Exchange>(int rank)>& join) {
  const std::string failures = run_ranks(4, Ranks::processes, [&](int rank) {
    hosts.enter(rank / 2);
    const auto exchange = join(rank);
    expect(exchange->host_address() == network + std::to_string(rank / 2 + 1),
           "another address than " + exchange->host_address(), __FILE__, __LINE__);
    check_rounds(*exchange);
  });
  expect(failures.empty(), failures, __FILE__, __LINE__);
}

class StoreBoard final : public Noticeboard {
 public:
  StoreBoard(Store& store, int rank) : store_(store), rank_(rank) {}

  std::string share(const std::string& key, const std::string& text, Deadline) override {
    if (rank_ == 0) store_.set(key, text);
    await([&] { return store_.get(key).has_value(); });
    return store_.get(key).value_or("");
  }

 private:
  Store& store_;
  int rank_;
};

}  // namespace

TEST_CASE("on two hosts, a launcher's ranks find the address that leads to rank 0", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    hosts.enter(1);
    shell("ip route del default");
    hosts.enter(0);
    // Now the default route, which is offered first, leads nowhere, and so does one more address.
    shell(
        "ip route del default; ip route add default dev decoy; ip addr add 10.8.0.1/24 dev decoy");
    MemoryStore store;
    run_job(hosts, "10.9.0.", [&](int rank) {
      const Launch launch{std::make_unique<StoreBoard>(store, rank), rank == 0};
      return join_by_invitation(launch, rank, 4, {.timeout = kHang});
    });
  });
}

TEST_CASE("on two hosts, a launcher that claims one host is found out", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    MemoryStore store;
    const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
      hosts.enter(rank);
      const Launch launch{std::make_unique<StoreBoard>(store, rank), rank == 0, true};
      expect_error(rank == 0 ? ErrorCode::timeout : ErrorCode::invalid_setting,
                   rank == 0 ? "rank 1" : "set RINGFOLD_IFNAME", [&] {
                     join_by_invitation(launch, rank, 2, {.timeout = std::chrono::seconds(1)});
                   });
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("on two hosts, each rank gives the address that reaches the rendezvous", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    for (const std::string network : {"10.9.0.", "fd09::"}) {
      run_job(hosts, network,
              [&](int rank) { return join_at_master(network + "1", kPort, rank, 4, kPatient); });
    }
  });
}

TEST_CASE("on two hosts, ranks that came by loopback give the address that the others used",
          "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    // As when the first host maps its own name to loopback.
    const char* const masters[] = {"0.0.0.0", "127.0.1.1", "10.9.0.1", "10.9.0.1"};
    run_job(hosts, "10.9.0.",
            [&](int rank) { return join_at_master(masters[rank], kPort, rank, 4, kPatient); });
  });
}

TEST_CASE("on two hosts, a unique id and a store use the default route", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    const UniqueId id = open_rendezvous(kPatient);
    run_job(hosts, "10.9.0.", [&](int rank) { return join_by_unique_id(id, rank, 4, kPatient); });
    MemoryStore store;
    run_job(hosts, "10.9.0.", [&](int rank) { return join_by_store(store, rank, 4, kPatient); });
  });
}

TEST_CASE("on one host of two, a job gets loopback whatever address it met at", "[netns]") {
  check_on_two_hosts([](const TwoHosts&) {
    EXPECT(join_at_master("10.9.0.1", kPort, 0, 1, kPatient)->host_address() == "127.0.0.1");
    for (const char* name : {"", "wire"}) {
      const UniqueId id = open_rendezvous({60s, name});
      EXPECT(join_by_unique_id(id, 0, 1, kPatient)->host_address() == "127.0.0.1");
    }
  });
}

TEST_CASE("on two hosts, a loopback rendezvous is closed to the other host", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    const UniqueId id = open_on_loopback();
    const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
      if (rank == 1) {
        EXPECT(eventually([] { return rendezvous_answers(*parse_address("::1", kPort)); }));
        hosts.enter(1);
        EXPECT(!rendezvous_answers(*parse_address("10.9.0.1", kPort)));
        expect_error(ErrorCode::invalid_argument, "another host",
                     [&] { join_by_unique_id(id, 0, 1, kPatient); });
        hosts.enter(0);
      }
      join_at_master("localhost", kPort, rank, 2, kPatient);
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("on two hosts, a rank 0 on each is a double claim", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    const std::string failures = run_ranks(2, Ranks::processes, [&](int host) {
      hosts.enter(host);
      expect_blame(ErrorCode::mismatch, 0, "claimed twice",
                   [] { join_at_master("10.9.0.1", kPort, 0, 2, kPatient); });
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("on a host with one free port, a rank does not take itself for rank 0", "[netns]") {
  check_on_two_hosts([](const TwoHosts&) {
    write_file("/proc/sys/net/ipv4/ip_local_port_range", fmt::format("{0} {0}", kPort));
    const Error error = expect_blame(ErrorCode::timeout, 0, "never arrived",
                                     [] { join_at_master("127.0.0.1", kPort, 1, 2, {0ms}); });
    EXPECT(std::string_view(error.what()).find("refused") != std::string::npos);
    write_file("/proc/sys/net/ipv4/ip_local_port_range", "40000 50000");
    check_rounds(*join_at_master("127.0.0.1", kPort, 0, 1, kPatient));
  });
}

}  // namespace ringfold::test
