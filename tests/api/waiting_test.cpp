// Waits that end before their call does: by a time limit, or by an interruption.

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("a wait that runs out of patience leaves the call running") {
  SharedCount waited;
  check_job(2, {.transport = GENERATE("shm", "tcp")}, [&](Communicator& world) {
    Terms terms(world, 100'000);
    if (world.rank() == 1) waited.reach(1);
    Request request = world.all_reduce_async(terms.values);
    if (world.rank() == 0) {
      const auto start = std::chrono::steady_clock::now();
      EXPECT(!request.wait_for(0ms) && !request.wait_for(-1ms) && !request.wait_for(30ms));
      EXPECT(std::chrono::steady_clock::now() - start >= 30ms);
      waited.add();
    }
    EXPECT(request.wait_for(kNoTimeout) && terms.are_summed() && Request().wait_for(1ms));
  });
}

TEST_CASE("an interruption ends a wait of any kind, and the other ranks learn why") {
  const int kind = GENERATE(0, 1, 2, 3);
  const bool throws = kind == 3;
  SharedCount stopped;
  // A slow start-up asks too.
  bool started = false;
  const auto interrupted = [&] {
    if (!started) return false;
    if (throws) throw 0;
    return stopped.get() == 0;
  };
  check_job_staying(2, {}, [&](Communicator& outer) {
    UniqueId id[] = {outer.rank() == 0 ? UniqueId::create(on_loopback()) : UniqueId()};
    outer.broadcast(id, 0);
    Options options = on_loopback();
    if (outer.rank() == 0) options.interrupted = interrupted;
    Communicator world = Context::from_unique_id(id[0], outer.rank(), 2, options).world();
    if (world.rank() == 0) started = true;
    if (world.rank() == 1) stopped.reach(1);
    int value[] = {0};
    expect_blame(ErrorCode::aborted, 0, "it was interrupted", [&] {
      if (kind == 1 || world.rank() == 1) world.receive(value, 1 - world.rank());
      if (kind == 2) world.barrier_async().wait();
      world.barrier();
    });
    stopped.add();
  });
}

TEST_CASE("a wait goes on if it is not interrupted, and the question may make calls") {
  MemoryStore store;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    Communicator side;
    int questions = 0;
    Options options = on_loopback();
    options.interrupted = [&] {
      if (rank == 0 && side && ++questions == 3) check_sum(side, 1000);
      return false;
    };
    Communicator world = Context::from_store(store, rank, 2, options).world();
    side = world.duplicate();
    if (rank == 1) check_sum(side, 1000);
    check_sum(world, 100'000);
    EXPECT(rank == 1 || questions >= 3);
  });
}

TEST_CASE(
    "a caller that waits keeps the program's other traffic moving, and the library's thread "
    "does not") {
  // More than fit into the time before the first sleep.
  constexpr int kNudgesNeeded = 200;
  MemoryStore store;
  SharedCount delivered;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    int nudges = 0;
    Options options = on_loopback();
    options.keep_moving = [&, caller = std::this_thread::get_id()] {
      EXPECT(std::this_thread::get_id() == caller);
      if (rank == 0 && ++nudges == kNudgesNeeded) delivered.add();
    };
    Communicator world = Context::from_store(store, rank, 2, options).world();
    if (rank == 1) delivered.reach(1);
    Request request = world.barrier_async();
    std::this_thread::sleep_for(20ms);
    EXPECT(nudges == 0);
    request.wait();
  });
}

TEST_CASE("calls fail with what keeping other traffic moving has thrown") {
  const int last_nudge = GENERATE(1, 200);
  MemoryStore store;
  SharedCount failed;
  check_ranks(2, kDefaultRanks, [&](int rank) {
    int nudges = 0;
    Options options = on_loopback();
    options.keep_moving = [&] {
      if (++nudges == last_nudge) throw Error(ErrorCode::system, "the other network is down");
    };
    Communicator world = Context::from_store(store, rank, 2, options).world();
    if (rank == 0) {
      expect_error(ErrorCode::system, "the other network is down", [&] { world.barrier(); });
      failed.add();
    }
    failed.reach(1);
  });
}

}  // namespace
}  // namespace ringfold::test
