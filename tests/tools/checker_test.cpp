// Sweeps over calls that are faulty on purpose.

#include <algorithm>

#include "bench/layout.hpp"
#include "bench/options.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"

using namespace ringfold;
using cli::Call;

namespace {

constexpr int kRanks = 3;
constexpr std::size_t kShare = 2048;

// Wrong elements out of place, over all ranks, must lie in this range.
std::string expect_wrong(const std::string& collective, std::uint64_t least, std::uint64_t most,
                         CallReport (*faulty)(Communicator&, const Call&)) {
  const std::string bytes = std::to_string(kRanks * kShare * sizeof(float));
  cli::Sweep sweep = cli::parse_sweep(
      {{{"--minbytes", bytes}, {"--maxbytes", bytes}, {"--iters", "1"}, {"--warmup_iters", "0"}},
       {collective}});
  sweep.collective.call = faulty;
  test::MemoryStore store;
  return test::run_ranks(kRanks, test::kDefaultRanks, [&](int rank) {
    const Context contexts[] = {Context::from_store(store, rank, kRanks, test::on_loopback())};
    const cli::Rig rig{cli::open_cpu(false)};
    const auto wrong = cli::run_sweep(contexts, rig, sweep).rows.at(0).out_of_place.wrong;
    EXPECT(wrong >= least && wrong <= most);
  });
}

void swap_first_shares(const void* data, std::size_t count) {
  auto* values = static_cast<float*>(const_cast<void*>(data));
  std::swap_ranges(values, values + count / kRanks, values + count / kRanks);
}

}  // namespace

TEST_CASE("a sweep sees shares that land in each other's place") {
  constexpr std::uint64_t kAll = 2 * kShare * kRanks;
  CHECK(expect_wrong("all_gather", kAll - 9, kAll, [](Communicator& on, const Call& c) {
          const CallReport report = on.all_gather(c.input, c.output);
          swap_first_shares(c.output.data, c.output.count);
          return report;
        }).empty());
  CHECK(expect_wrong("all_to_all", kAll - 9, kAll, [](Communicator& on, const Call& c) {
          const CallReport report = on.all_to_all(c.input, c.output);
          swap_first_shares(c.output.data, c.output.count);
          return report;
        }).empty());
}

TEST_CASE("a sweep sees data that goes to the wrong rank") {
  CHECK(expect_wrong("reduce_scatter", 2 * kShare - 9, 2 * kShare,
                     [](Communicator& on, const Call& c) {
                       swap_first_shares(c.input.data, c.input.count);
                       const CallReport report = on.reduce_scatter(c.input, c.output);
                       swap_first_shares(c.input.data, c.input.count);
                       return report;
                     })
            .empty());
  constexpr std::uint64_t kAll = kShare * kRanks * kRanks;
  CHECK(expect_wrong("sendrecv", kAll - 9, kAll, [](Communicator& on, const Call& c) {
          const Request backwards = on.send_async(c.input, (on.rank() + kRanks - 1) % kRanks);
          on.receive(c.output, kAnySource);
          return on.barrier();
        }).empty());
}

TEST_CASE("a sweep counts one wrong output and one changed input on one rank") {
  CHECK(expect_wrong("all_gather_v", 2, 2, [](Communicator& on, const Call& c) {
          const CallReport report = on.all_gather_v(c.input, c.output, c.counts);
          if (on.rank() != 2 || c.input.count == 0) return report;
          static_cast<char*>(c.output.data)[0] ^= 1;
          static_cast<char*>(const_cast<void*>(c.input.data))[0] ^= 1;
          return report;
        }).empty());
}

TEST_CASE("uneven shares add up, and one is empty") {
  const cli::Collective gather = cli::parse_sweep({{}, {"gather_v"}}).collective;
  using Sizes = std::vector<std::size_t>;
  CHECK(cli::layout_of(gather, 12, 0, 0, 1).counts == Sizes{12});
  CHECK(cli::layout_of(gather, 12, 0, 0, 4).counts == Sizes{0, 4, 8, 0});
  CHECK(cli::layout_of(gather, 10, 0, 0, 5).counts == Sizes{0, 2, 5, 0, 3});
}
