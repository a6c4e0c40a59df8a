// Large jobs, whose connections between hosts open only when they are used.

#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

int open_network_sockets() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    int domain = 0;
    socklen_t size = sizeof domain;
    getsockopt(std::stoi(entry.path().filename()), SOL_SOCKET, SO_DOMAIN, &domain, &size);
    count += domain == AF_INET || domain == AF_INET6 ? 1 : 0;
  }
  return count;
}

TEST_CASE("128 ranks start, reduce and exit, with few connections each", "[unsanitized]") {
  constexpr int kRanks = 128;
  const int per_host = GENERATE(128, 8, 1);
  CAPTURE(per_host);
  const UniqueId id = UniqueId::create(on_loopback());
  SharedCount counted;
  check_ranks(kRanks, Ranks::processes, [&](int rank) {
    const int inherited = open_network_sockets();
    const Options options = on_loopback({.host_id = std::to_string(rank / per_host)});
    Communicator world = Context::from_unique_id(id, rank, kRanks, options).world();
    // The listener, the next host, and the ranks of the host before.
    EXPECT(open_network_sockets() - inherited <= (per_host == kRanks ? 0 : 2 + per_host));
    counted.meet(kRanks);
    for (const std::size_t count : {1, 1000, 200'000}) check_sum(world, count);
    // Logarithmic patterns in both directions, where a full mesh would have over a hundred.
    EXPECT(open_network_sockets() - inherited <= 48);
  });
}

TEST_CASE("the death of a rank that no connection leads to yet is noticed", "[unsanitized]") {
  MemoryStore store;
  SharedCount started;
  SharedCount noticed;
  const std::string failures = run_ranks(6, Ranks::processes, [&](int rank) {
    const Context context = Context::from_store(store, rank, 6, on_loopback({.transport = "tcp"}));
    started.meet(6);
    if (rank == 3) std::raise(SIGKILL);
    if (rank != 0) return noticed.reach(1);
    int data[1];
    expect_blame(ErrorCode::peer_failed, 3, "", [&] { context.world().receive(data, 3); });
    noticed.add();
  });
  CHECK(failures == "rank 3 died of signal 9\n");
}

}  // namespace
}  // namespace ringfold::test
