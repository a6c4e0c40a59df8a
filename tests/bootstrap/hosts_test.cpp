// Jobs on two hosts, which are private network namespaces joined by a veth pair.

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>

#include "bootstrap/client.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/invitation.hpp"
#include "bootstrap/master.hpp"
#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/two_hosts.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

constexpr std::uint16_t kPort = 29500;

void check_on_two_hosts(const std::function<void(const TwoHosts&)>& body) {
  const std::string failures = run_on_two_hosts(body);
  INFO(failures);
  CHECK(failures.empty());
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
    TwoHosts::shell("ip route del default");
    hosts.enter(0);
    // Now the default route, which is offered first, leads nowhere, and so does one more address.
    TwoHosts::shell(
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

TEST_CASE("on two hosts, a job that is known to be on one is closed to the other", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
      clearenv();
      setenv("RANK", std::to_string(rank).c_str(), 1);
      for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"}) setenv(name, "2", 1);
      setenv("MASTER_ADDR", "10.9.0.1", 1);
      setenv("MASTER_PORT", std::to_string(kPort).c_str(), 1);
      if (rank == 1) {
        EXPECT(eventually([] { return rendezvous_answers(*parse_address("::1", kPort)); }));
        hosts.enter(1);
        EXPECT(!rendezvous_answers(*parse_address("10.9.0.1", kPort)));
        hosts.enter(0);
      }
      EXPECT(join_from_environment(kPatient)->host_address() == "127.0.0.1");
    });
    expect(failures.empty(), failures, __FILE__, __LINE__);
  });
}

TEST_CASE("one rank warns of a job that is open to the network and has no secret", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    const auto warnings = [&](int second_host, const char* token, const char* master = "10.9.0.1") {
      const Descriptor log(memfd_create("log", MFD_CLOEXEC));
      const std::string failures = run_ranks(3, Ranks::processes, [&](int rank) {
        dup2(log.get(), STDERR_FILENO);
        hosts.enter(rank == 1 ? second_host : 0);
        check_rounds(*join_at_master(master, kPort, rank, 3, {.timeout = kHang, .token = token}));
      });
      expect(failures.empty(), failures, __FILE__, __LINE__);
      std::string text(1000, '\0');
      text.resize(pread(log.get(), text.data(), text.size(), 0));
      return text;
    };
    const std::string text = warnings(1, "");
    EXPECT(text.find("no secret") != std::string::npos && text.find('\n') == text.size() - 1);
    EXPECT(warnings(1, "sesame").empty() && warnings(0, "") == text);
    EXPECT(warnings(0, "", "localhost").empty());
  });
}

TEST_CASE("on two hosts, a cut during start-up is found on both sides", "[netns]") {
  check_on_two_hosts([](const TwoHosts& hosts) {
    SharedCount steps;
    const std::string failures = run_ranks(2, Ranks::processes, [&](int rank) {
      hosts.enter(rank);
      const auto exchange = join_at_master("10.9.0.1", kPort, rank, 2,
                                           {.timeout = kHang, .link_timeout = 2s, .token = "x"});
      steps.meet(2);
      if (rank == 0) hosts.cut();
      steps.meet(2);
      expect_blame(ErrorCode::peer_failed, 1 - rank, "cut off", [&] { exchange->all_gather(""); });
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
    TwoHosts::write_file("/proc/sys/net/ipv4/ip_local_port_range", fmt::format("{0} {0}", kPort));
    const Error error = expect_blame(ErrorCode::timeout, 0, "never arrived",
                                     [] { join_at_master("127.0.0.1", kPort, 1, 2, {0ms}); });
    EXPECT(std::string_view(error.what()).find("refused") != std::string::npos);
    TwoHosts::write_file("/proc/sys/net/ipv4/ip_local_port_range", "40000 50000");
    check_rounds(*join_at_master("127.0.0.1", kPort, 0, 1, kPatient));
  });
}

}  // namespace ringfold::test
