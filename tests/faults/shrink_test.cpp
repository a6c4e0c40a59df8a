// Going on without some ranks.

#include <algorithm>
#include <array>
#include <future>

#include "tests/faults/faults.hpp"

namespace ringfold::test {
namespace {

void expect_group(Communicator& group, const std::vector<int>& world_ranks, int own_world_rank) {
  EXPECT(std::ranges::equal(group.world_ranks(), world_ranks));
  EXPECT(world_ranks.at(group.rank()) == own_world_rank);
  check_sum(group, 10'000);
}

TEST_CASE("the survivors of a death shrink and go on, again and again") {
  const int first = GENERATE(0, 2);
  const auto body = [&](Communicator& world) {
    Communicator group = world;
    std::vector<int> left{0, 1, 2, 3};
    for (const int victim : {first, 1}) {
      if (world.rank() == victim) raise(SIGKILL);
      expect_blame(ErrorCode::peer_failed, victim, "", [&] { check_sum(group, 100); });
      group = group.shrink();
      std::erase(left, victim);
      expect_group(group, left, world.rank());
    }
  };
  CHECK(run_job(4, shm_or_tcp(), body, Ranks::processes) ==
        (first == 0 ? killed(0) + killed(1) : killed(1) + killed(2)));
}

TEST_CASE("shrinking a sound group ends it, and leaves out a rank that has let go of it") {
  check_job_staying(4, shm_or_tcp(), [&](Communicator& world) {
    Communicator copy = world.duplicate();
    Communicator all = copy.shrink();
    expect_error(ErrorCode::aborted, "began to shrink", [&] { copy.barrier(); });
    expect_group(all, {0, 1, 2, 3}, world.rank());
    Communicator again = copy.shrink();
    expect_group(again, {0, 1, 2, 3}, world.rank());
    if (world.rank() == 0) all.abort();
    if (world.rank() == 1) return;
    Communicator rest = all.shrink();
    expect_group(rest, {0, 2, 3}, world.rank());
  });
}

TEST_CASE("a rank that is excluded or too late is left out, and is told so when it comes") {
  const int late = GENERATE(0, 2);
  const bool excluded = GENERATE(true, false);
  SharedCount through;
  check_job_staying(3, shm_or_tcp(), [&](Communicator& world) {
    if (world.rank() == late) {
      through.reach(2);
      for (int attempt = 0; attempt < 2; ++attempt) {
        expect_blame(ErrorCode::aborted, late, "left out", [&] { world = world.shrink(); });
      }
      return;
    }
    // One rank's word is enough.
    const std::span list(&late, excluded && world.rank() == 1 ? 1 : 0);
    Communicator rest = world.shrink({.exclude = list, .timeout = excluded ? kHang : 1s});
    expect_group(rest, {late == 0 ? 1 : 0, late == 0 ? 2 : 1}, world.rank());
    through.add();
  });
}

TEST_CASE("a rank that a stalled one holds in an earlier call is freed in time to survive") {
  const int size = GENERATE(3, 4);
  SharedCount through;
  check_job_staying(size, shm_or_tcp(), [&](Communicator& world) {
    constexpr int kStalled = 1;
    const int rank = world.rank();
    if (rank == kStalled) return through.reach(size - 1);
    expect_blame(ErrorCode::timeout, kStalled, "waiting", [&] {
      // Rank 0 only sends in this call, and so gets past it.
      std::array<float, 1> value{};
      world.reduce(value, value, Op::sum, 2, {.timeout = rank == 0 ? 2s : kHang / 2});
      world.barrier({.timeout = 2s});
    });
    Communicator rest = world.shrink({.exclude = std::array{kStalled}, .timeout = 5s});
    expect_group(rest, size == 3 ? std::vector{0, 2} : std::vector{0, 2, 3}, rank);
    through.add();
  });
}

TEST_CASE("a minority does not go on without a silent host, unless it is allowed to") {
  MemoryStore store;
  SharedCount through;
  check_ranks(3, kDefaultRanks, [&](int rank) {
    const Options options = on_loopback({.host_id = rank == 2 ? "alone" : "together"});
    Communicator world = Context::from_store(store, rank, 3, options).world();
    if (rank != 2) return through.reach(1);
    const std::array others{0, 1};
    expect_error(ErrorCode::peer_failed, "allow_minority",
                 [&] { world = world.shrink({.exclude = others}); });
    Communicator rest = world.shrink({.exclude = others, .allow_minority = true});
    expect_group(rest, {2}, rank);
    through.add();
  });
}

TEST_CASE("an abort ends a shrink, and other groups work meanwhile") {
  SharedCount withdrawn;
  check_job_staying(2, shm_or_tcp(), [&](Communicator& world) {
    Communicator copy = world.duplicate();
    std::future<void> shrinker;
    if (world.rank() == 0) {
      shrinker = std::async(std::launch::async, [&] {
        expect_blame(ErrorCode::aborted, 0, "changed my mind",
                     [&] { const Communicator never = copy.shrink({.timeout = kNoTimeout}); });
      });
    } else {
      expect_blame(ErrorCode::aborted, 0, "began to shrink", [&] { copy.barrier(); });
    }
    check_sum(world, 100'000);
    if (world.rank() == 0) {
      copy.abort("changed my mind");
      shrinker.get();
      return withdrawn.add();
    }
    // Any sooner, the two could still agree before the abort.
    withdrawn.reach(1);
    Communicator rest = copy.shrink();
    expect_group(rest, {1}, 1);
  });
}

TEST_CASE("bad arguments to shrink are refused, and the group works on") {
  check_job(2, {}, [&](Communicator& world) {
    const auto refused = [&](std::string_view text, const ShrinkOptions& options) {
      expect_error(ErrorCode::invalid_argument, text, [&] { world = world.shrink(options); });
    };
    refused("excluded rank", {.exclude = std::array{2}});
    refused("excludes itself", {.exclude = std::array{world.rank()}});
    refused("timeout", {.timeout = 0ms});
    check_sum(world, 10);
  });
}

}  // namespace
}  // namespace ringfold::test
