// The contract of Exchange, for every way to start.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/system.hpp"
#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

Way any_way() { return GENERATE(Way::master_ipv4, Way::master_ipv6, Way::unique_id, Way::store); }

Ranks any_kind() {
  const bool threads = GENERATE(true, false);
  return threads ? Ranks::threads : kDefaultRanks;
}

void run_good_job(Way way, Ranks kind, int size) {
  CAPTURE(way, kind, size);
  Job job(way);
  CHECK(run_ranks(size, kind, [&](int rank) {
          const auto exchange = job.join(rank, size);
          EXPECT(exchange->rank() == rank && exchange->size() == size);
          const bool ipv6 = way == Way::master_ipv6 && has_ipv6();
          EXPECT(exchange->host_address() == (ipv6 ? "::1" : "127.0.0.1"));
          check_rounds(*exchange);
        }) == "");
}

}  // namespace

TEST_CASE("1 to 16 ranks gather, and leave no descriptor or thread") {
  const Way way = any_way();
  const Ranks kind = any_kind();
  const Resources before = Resources::now();
  for (int size = 1; size <= 16; ++size) run_good_job(way, kind, size);
  CHECK(eventually([&] { return Resources::now() == before; }));
}

TEST_CASE("128 ranks gather") {
  const Way way = any_way();
  run_good_job(way, any_kind(), 128);
}

}  // namespace ringfold::test
