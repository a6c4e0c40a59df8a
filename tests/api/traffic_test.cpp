// The bytes that calls send, beside the bound.

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("ring and two_shot send exactly the bound when the ranks divide the count") {
  const std::size_t ranks = GENERATE(1, 2, 3, 4, 5, 8);
  const Options path = GENERATE(from_range(all_paths()));
  check_job(static_cast<int>(ranks), path, [&](Communicator& world) {
    for (const char* algorithm : {"ring", "two_shot"}) {
      for (const std::size_t share : {0, 1, 7, 1000, 70'001}) {
        const CallReport report = check_sum(world, share * ranks, {.algorithm = algorithm});
        EXPECT(report.sent_bytes == 2 * (ranks - 1) * share * sizeof(std::uint32_t));
        EXPECT(report.bound_bytes == report.sent_bytes);
      }
    }
  });
}

TEST_CASE("the ring keeps within the bound at any count") {
  const std::size_t ranks = GENERATE(2, 3, 5, 6, 7, 9);
  check_job(static_cast<int>(ranks), {.algorithm = "ring"}, [&](Communicator& world) {
    for (std::size_t count = 0; count <= 3 * ranks; ++count) {
      const CallReport report = check_sum(world, count);
      const std::size_t least = (2 * (ranks - 1) * count + ranks - 1) / ranks;
      EXPECT(report.bound_bytes == least * sizeof(std::uint32_t));
      EXPECT(report.sent_bytes <= report.bound_bytes);

      std::uint64_t all_sent[] = {report.sent_bytes};
      world.all_reduce(all_sent);
      EXPECT(all_sent[0] == 2 * (ranks - 1) * count * sizeof(std::uint32_t));
    }
  });
}

TEST_CASE("one_shot counts each receiver, and the tree sends at most twice the buffer") {
  const int ranks = GENERATE(2, 3, 4, 7, 8);
  check_job(ranks, {}, [&](Communicator& world) {
    constexpr std::uint64_t kBytes = 4000;
    EXPECT(check_sum(world, 1000, {.algorithm = "one_shot"}).sent_bytes == (ranks - 1) * kBytes);
    EXPECT(check_sum(world, 1000, {.algorithm = "tree"}).sent_bytes <= 2 * kBytes);
  });
}

TEST_CASE("statistics add up the calls that succeeded") {
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(3, {}, [&](Communicator& world) {
    Statistics expected;
    const auto tally = [&](const CallReport& report) {
      ++expected.calls;
      expected.sent_bytes += report.sent_bytes;
      expected.bound_bytes += report.bound_bytes;
    };
    Terms terms(world, 77);
    for (const std::string& algorithm : algorithms) {
      tally(check_sum(world, 50'000, {.algorithm = algorithm}));
      tally(world.all_reduce_async(terms.values, Op::max, {.algorithm = algorithm}).wait());
    }
    expect_error(ErrorCode::invalid_argument, "average",
                 [&] { world.all_reduce(terms.values, Op::average); });
    const Statistics totals = world.statistics();
    EXPECT(totals.calls == expected.calls);
    EXPECT(totals.sent_bytes == expected.sent_bytes && totals.sent_bytes > 0);
    EXPECT(totals.bound_bytes == expected.bound_bytes);
  });
}

}  // namespace
}  // namespace ringfold::test
