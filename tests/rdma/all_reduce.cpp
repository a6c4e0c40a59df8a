// Runs in the guest: three hosts' worth of ranks find the RDMA device by themselves.
#include <fmt/core.h>

#include <cstdint>
#include <fstream>
#include <vector>

#include "tests/support/job.hpp"

namespace ringfold::test {
namespace {

constexpr int kRanks = 3;
// Soft-RoCE's largest payload on a link with an MTU of 1500.
constexpr std::uint64_t kPacketBytes = 1024;

std::uint64_t packets_sent() {
  std::uint64_t packets = 0;
  EXPECT(!(std::ifstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts") >> packets)
              .fail());
  return packets;
}

// Returns the bytes that this rank sent.
std::uint64_t check_sum(Communicator& world, const char* algorithm, std::uint32_t count) {
  std::vector<std::uint32_t> values(count);
  for (std::uint32_t i = 0; i < count; ++i) values[i] = (world.rank() + 1) * (i + 1);
  const CallReport report = world.all_reduce(values, Op::sum, {.algorithm = algorithm});
  EXPECT(report.algorithm == algorithm && report.transport == "ucx");
  for (std::uint32_t i = 0; i < count; ++i)
    EXPECT(values[i] == kRanks * (kRanks + 1) / 2 * (i + 1));
  return report.sent_bytes;
}

std::string check(const char* algorithm) {
  MemoryStore store;
  SharedCount bytes;
  const std::uint64_t before = packets_sent();
  std::string failures = run_ranks(kRanks, Ranks::processes, [&](int rank) {
    EXPECT(setenv("RINGFOLD_HOST_ID", std::to_string(rank).c_str(), 1) == 0);
    Communicator world = Context::from_store(store, rank, kRanks, on_loopback()).world();
    for (const std::uint32_t count : {1, 1000, 20'001, 600'001}) {
      bytes.add(static_cast<long>(check_sum(world, algorithm, count)));
    }
    world.barrier();
  });
  const std::uint64_t packets = packets_sent() - before;
  fmt::print("{}: {} bytes in {} packets\n", algorithm, bytes.get(), packets);
  if (packets * kPacketBytes <= static_cast<std::uint64_t>(bytes.get())) {
    failures += "too few packets crossed the device\n";
  }
  return failures;
}

}  // namespace
}  // namespace ringfold::test

int main() {
  std::string failures;
  for (const char* algorithm : {"ring", "tree"}) failures += ringfold::test::check(algorithm);
  fmt::print("{}", failures);
  return failures.empty() ? 0 : 1;
}
