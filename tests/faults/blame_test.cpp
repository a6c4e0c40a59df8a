// An error names the rank that caused it, not one that stood in between.

#include <unistd.h>

#include <array>

#include "tests/faults/faults.hpp"

namespace ringfold::test {
namespace {

std::string on_this_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::string("(on ") + name.data() + ")";
}

TEST_CASE("a dead rank is named with its host, even while the rank awaited is late") {
  Options options = shm_or_tcp();
  options.algorithm = "ring";
  const int dead = GENERATE(0, 2);
  const int late = (dead + 1) % 4;
  SharedCount told;
  const auto body = [&](Communicator& world) {
    check_sum(world, 100);
    if (world.rank() == dead) raise(SIGKILL);
    if (world.rank() == late) told.reach(2);
    expect_blame(ErrorCode::peer_failed, dead, on_this_host(), [&] { check_sum(world, 100); });
    told.add();
  };
  CHECK(run_job(4, options, body, Ranks::processes) == killed(dead));
}

TEST_CASE("a rank that has done its part of a rooted call may vanish while another is late") {
  Options options = shm_or_tcp();
  options.algorithm = "direct";
  const auto body = [&](Communicator& world) {
    if (world.rank() == 2) std::this_thread::sleep_for(800ms);
    const std::array own{world.rank()};
    std::array<int, 3> all{};
    world.gather(own, all, 0);
    if (world.rank() != 0) _exit(0);
    EXPECT(all == std::array{0, 1, 2});
  };
  check_job(3, options, body, Ranks::processes);
}

TEST_CASE("a death is named in other groups than its own, unless the rank between went on") {
  const bool goes_on = GENERATE(false, true);
  const auto body = [&](Communicator& world) {
    check_sum(world, 1);
    if (world.rank() == 2) raise(SIGKILL);
    Communicator pair = subgroup_of(world, {0, 1});
    if (world.rank() == 1) {
      Communicator other = subgroup_of(world, {1, 2});
      expect_blame(ErrorCode::peer_failed, 2, "", [&] { other.barrier(); });
    }
    if (goes_on) pair.barrier();
    if (world.rank() == 1) _exit(0);
    expect_blame(ErrorCode::peer_failed, goes_on ? 1 : 2, "", [&] { pair.barrier(); });
  };
  CHECK(run_job(3, shm_or_tcp(), body, Ranks::processes) == killed(2));
}

TEST_CASE("a rank that destroys its communicator and stays is named by those that need it") {
  const bool collective = GENERATE(true, false);
  check_job_staying(4, shm_or_tcp(), [&](Communicator& world) {
    Communicator copy = world.duplicate();
    if (world.rank() == 1) return;
    std::array<int, 1> data{};
    expect_blame(ErrorCode::peer_failed, 1, "destroyed its communicator",
                 [&] { collective ? copy.barrier() : copy.receive(data, 1); });
  });
}

TEST_CASE("a rank that only sends hears of a death or an abort at a later call") {
  const bool collective = GENERATE(true, false);
  const bool dies = GENERATE(true, false);
  SharedCount over;
  const auto body = [&](Communicator& world) {
    check_sum(world, 1);
    if (world.rank() == 1) {
      if (!dies) world.abort("enough");
      over.add();
      if (dies) _exit(0);
      return over.reach(2);
    }
    over.reach(1);
    std::this_thread::sleep_for(300ms);
    std::array<int, 1> data{};
    expect_blame(dies ? ErrorCode::peer_failed : ErrorCode::aborted, 1, "",
                 [&] { collective ? world.broadcast(data, 0) : world.send(data, 1); });
    over.add();
  };
  check_job(2, shm_or_tcp(), body, Ranks::processes);
}

TEST_CASE("check() hears of another rank's abort with no call of its group in flight") {
  check_job_staying(2, shm_or_tcp(), [&](Communicator& world) {
    Communicator other = subgroup_of(world, {world.rank()});
    if (world.rank() == 0) return world.abort("enough");
    std::array<int, 1> data{};
    const Request standing = other.receive_async(data, 0);
    expect_blame(ErrorCode::aborted, 0, "enough", [&] {
      await([&] {
        world.check();
        return false;
      });
    });
  });
}

TEST_CASE("a timeout blames a stopped rank, not those that wait for it, across groups") {
  Options options = shm_or_tcp();
  options.algorithm = "ring";
  // Either group may be the first to run out of time.
  const bool far_group_first = GENERATE(false, true);
  Sleeper sleeper;
  SharedCount told;
  const auto body = [&](Communicator& world) {
    check_sum(world, 1);
    if (world.rank() == 2) return sleeper.stop();
    const bool far = world.rank() != 1;
    Communicator group = far ? subgroup_of(world, {0, 1, 3}) : subgroup_of(world, {1, 2});
    const Error error = expect_blame(ErrorCode::timeout, 2, on_this_host(), [&] {
      check_sum(group, 100, {.timeout = far == far_group_first ? 1500ms : 2200ms});
    });
    for (const char* part : {"call 1 (all_reduce) of group world/1+2", "waiting for", " s"}) {
      expect_text(error.what(), part);
    }
    told.meet(3);
    if (world.rank() == 0) sleeper.resume();
  };
  check_job(4, options, body, Ranks::processes);
}

TEST_CASE("a call in the background is no excuse for being late") {
  SharedCount told;
  check_job_staying(3, {}, [&](Communicator& world) {
    std::array<int, 1> data{};
    if (world.rank() == 2) return;
    Communicator pair = subgroup_of(world, {0, 1});
    if (world.rank() == 1) {
      Request standing = world.receive_async(data, 2);
      EXPECT(!standing.wait_for(1ms));
      return told.reach(1);
    }
    expect_blame(ErrorCode::timeout, 1, "", [&] { pair.barrier({.timeout = 800ms}); });
    told.add();
  });
}

TEST_CASE("ranks that call two groups in opposite orders are told of the circle") {
  check_job_staying(2, {}, [&](Communicator& world) {
    Communicator copy = world.duplicate();
    if (world.rank() == 1) {
      expect_error(ErrorCode::aborted, "", [&] { copy.barrier(); });
      return;
    }
    const Error error =
        expect_blame(ErrorCode::timeout, 1, "circle", [&] { world.barrier({.timeout = 1500ms}); });
    expect_text(error.what(), "call 1 (barrier) of group world/1.0");
    copy.abort();
  });
}

TEST_CASE("a job that was suspended for longer than its timeout goes on") {
  Sleeper sleeper;
  const auto body = [&](Communicator& world) {
    check_sum(world, 1);
    Terms terms(world, 100);
    if (world.rank() == 0) {
      Request request = world.all_reduce_async(terms.values, Op::sum, {.timeout = 3s});
      std::this_thread::sleep_for(50ms);
      sleeper.stop();
      request.wait();
    } else {
      std::this_thread::sleep_for(3300ms);
      sleeper.resume();
      std::this_thread::sleep_for(100ms);
      world.all_reduce(terms.values);
    }
    EXPECT(terms.are_summed());
  };
  check_job(2, {}, body, Ranks::processes);
}

TEST_CASE("a mismatch names the rank that differs from the majority, on every rank") {
  struct Difference {
    const char* text;
    void (*call)(Communicator&, std::span<float>);
  };
  static const Difference kDifferences[] = {
      {"count 99 where",
       [](auto& world, auto data) { world.reduce(data.first(99), data.first(99), Op::sum, 0); }},
      {"count 100000 where",
       [](auto& world, auto) {
         std::vector<float> more(100'000);
         world.reduce(more, more, Op::sum, 0);
       }},
      {"type int32 where",
       [](auto& world, auto data) {
         const Buffer integers(data.data(), data.size(), DataType::int32);
         world.reduce(integers, integers, Op::sum, 0);
       }},
      {"operation max where", [](auto& world, auto data) { world.reduce(data, data, Op::max, 0); }},
      {"root 2 where", [](auto& world, auto data) { world.reduce(data, data, Op::sum, 2); }},
      {"called all_reduce where", [](auto& world, auto data) { world.all_reduce(data); }},
      {"called broadcast where", [](auto& world, auto data) { world.broadcast(data, 0); }}};
  const Options options = shm_or_tcp();
  const Difference& difference =
      kDifferences[GENERATE(range<std::size_t>(0, std::size(kDifferences)))];
  const int ranks = GENERATE(3, 5);
  const int odd = GENERATE(0, 2);
  INFO(difference.text << " on rank " << odd << " of " << ranks);
  check_job_staying(ranks, options, [&](Communicator& world) {
    std::vector<float> data(100);
    check_sum(world, 1);
    const Error error = expect_blame(ErrorCode::mismatch, odd, difference.text, [&] {
      if (world.rank() == odd) difference.call(world, data);
      if (world.rank() != odd) world.reduce(data, data, Op::sum, 0);
      world.barrier();
    });
    expect_text(error.what(), "call 2");
  });
}

TEST_CASE("ranks that all only sent learn of their mismatch at their next call") {
  const int ranks = GENERATE(2, 5);
  const bool sends_again = GENERATE(false, true);
  SharedCount sent;
  check_job_staying(ranks, shm_or_tcp(), [&](Communicator& world) {
    std::array<int, 4> data{};
    check_sum(world, 1);
    sent.meet(ranks);
    const Error error = expect_error(ErrorCode::mismatch, "passed root", [&] {
      try {
        world.broadcast(data, world.rank());
      } catch (const Error&) {
        // A rank may notice at once, and then the next call says so again.
      }
      sent.meet(ranks);
      std::this_thread::sleep_for(20ms);
      sends_again ? world.broadcast(data, world.rank()) : world.barrier();
    });
    expect_text(error.what(), "call 2 (broadcast)");
  });
}

TEST_CASE("ranks that have sent and gone about their work still count in a mismatch") {
  Options options = shm_or_tcp();
  options.algorithm = "direct";
  using Roles = std::pair<int, int>;
  const Roles roles = GENERATE(Roles{0, 0}, Roles{0, 3}, Roles{3, 2});
  const int root = roles.first;
  const int odd = roles.second;
  SharedCount sent;
  check_job_staying(4, options, [&](Communicator& world) {
    const std::vector<int> own(world.rank() == odd ? 5 : 4);
    std::vector<int> all(4 * own.size());
    if (world.rank() != root) {
      world.gather(own, all, root);
      return sent.add();
    }
    sent.reach(3);
    expect_blame(ErrorCode::mismatch, odd, "count 5", [&] { world.gather(own, all, root); });
  });
}

TEST_CASE("more aborts than a peer has room for reach it while their rank is away") {
  SharedCount aborted;
  check_job_staying(2, shm_or_tcp(), [&](Communicator& world) {
    std::vector<Communicator> copies(40);
    for (Communicator& copy : copies) copy = world.duplicate();
    if (world.rank() == 0) {
      for (Communicator& copy : copies) copy.abort("enough");
      aborted.add();
      return aborted.reach(2);
    }
    aborted.reach(1);
    expect_blame(ErrorCode::aborted, 0, "enough", [&] { copies.back().barrier(); });
    aborted.add();
  });
}

TEST_CASE("hundreds of groups may fail, one after another, each for its own reason") {
  check_job_staying(3, shm_or_tcp(), [&](Communicator& world) {
    for (int round = 0; round < (kSanitized ? 40 : 200); ++round) {
      Communicator copy = world.duplicate();
      const int odd = round % 3;
      const std::size_t count = world.rank() == odd ? 1000 + round : 1;
      expect_blame(ErrorCode::mismatch, odd, "count " + std::to_string(1000 + round),
                   [&] { check_sum(copy, count); });
    }
  });
}

}  // namespace
}  // namespace ringfold::test
