// Aborts, late ranks, dead ranks and signals.

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// Many slices, and some milliseconds.
constexpr std::size_t kLarge = kSanitized ? 1 << 20 : 1 << 22;

Options any_transport() { return {.transport = GENERATE("shm", "tcp")}; }

Options with_any_algorithm(Options options) {
  options.algorithm = GENERATE(from_range(all_algorithms()));
  return options;
}

[[noreturn]] void call_until_error(Communicator& world, std::vector<std::uint32_t>& data,
                                   const CallOptions& options = {}) {
  for (;;) world.all_reduce(data, Op::max, options);
}

TEST_CASE("an abort from another thread ends blocked calls on all ranks") {
  SharedCount calling;
  SharedCount ended;
  check_job_staying(4, with_any_algorithm(any_transport()), [&](Communicator& world) {
    std::future<void> aborter;
    if (world.rank() == 1) {
      aborter = std::async(std::launch::async, [&] {
        calling.reach(3);
        std::this_thread::sleep_for(10ms);
        world.abort("out of patience");
      });
    }
    std::vector<std::uint32_t> data(1000);
    // Rank 3 keeps the others blocked. What they had sent may let it finish one call.
    if (world.rank() == 3) ended.reach(3);
    calling.add();
    expect_blame(ErrorCode::aborted, 1, "out of patience", [&] { call_until_error(world, data); });
    EXPECT(world.statistics().calls <= (world.rank() == 3 ? 1 : 0));
    ended.add();
    expect_blame(ErrorCode::aborted, 1, "out of patience", [&] { check_sum(world, 1); });
  });
}

TEST_CASE("an abort ends all requests in flight, and a second changes nothing") {
  check_job_staying(2, any_transport(), [&](Communicator& world) {
    if (world.rank() == 0) {
      Terms terms(world, kLarge);
      std::vector<Request> requests(5);
      for (Request& request : requests) request = world.all_reduce_async(terms.values);
      world.abort("first");
      world.abort("second");
      for (Request& request : requests) {
        expect_blame(ErrorCode::aborted, 0, "first", [&] { request.wait(); });
      }
      EXPECT(world.statistics().calls == 0);
    }
  });
}

TEST_CASE("a rank that aborts and leaves is reported for its reason") {
  check_job(4, with_any_algorithm(any_transport()), [&](Communicator& world) {
    if (world.rank() == 2) return world.abort("bad batch");
    expect_blame(ErrorCode::aborted, 2, "bad batch", [&] { check_sum(world, 1000); });
  });
}

TEST_CASE("a call's timeout ends it on all waiting ranks, and names the late rank") {
  SharedCount ready;
  const Options options = with_any_algorithm(any_transport());
  check_job_staying(4, options, [&](Communicator& world) {
    Terms terms(world, 1000);
    if (world.rank() == 2) return;
    // Only rank 0 has a limit, and it calls last. The others must hear from it.
    const Error error = expect_error(ErrorCode::timeout, "call 1", [&] {
      if (world.rank() == 0) {
        ready.reach(2);
        world.all_reduce(terms.values, Op::sum, {.timeout = 450ms});
      } else {
        Request request = world.all_reduce_async(terms.values);
        ready.add();
        request.wait();
      }
    });
    EXPECT(error.culprit() == 2);
  });
}

TEST_CASE("the context's timeout names the late rank, and a call can extend it") {
  Options options = any_transport();
  options.timeout = 1s;
  check_job_staying(2, options, [&](Communicator& world) {
    if (world.rank() == 1) std::this_thread::sleep_for(1200ms);
    check_sum(world, 10, {.timeout = kNoTimeout});
    if (world.rank() == 0) {
      expect_blame(ErrorCode::timeout, 1, "call 2", [&] { check_sum(world, 10); });
    }
  });
}

TEST_CASE("a rank that dies in a call is named on all survivors") {
  const Options options = with_any_algorithm(GENERATE(from_range(all_paths())));
  const bool killed = GENERATE(true, false);
  INFO(describe(options));
  const auto body = [&](Communicator& world) {
    Terms terms(world, kLarge);
    check_sum(world, 1);
    if (world.rank() == 2) {
      const Request request = world.all_reduce_async(terms.values, Op::max);
      std::this_thread::sleep_for(2ms);
      if (killed) raise(SIGKILL);
      _exit(0);
    }
    expect_blame(ErrorCode::peer_failed, 2, "", [&] { call_until_error(world, terms.values); });
  };
  CHECK(run_job(5, options, body, Ranks::processes) == (killed ? "rank 2 died of signal 9\n" : ""));
}

TEST_CASE("a rank that closes its context early is named on all others") {
  // The others leave as they hear of it, and their leaving races with the news.
  GENERATE(range(0, kSanitized ? 1 : 20));
  check_job(6, with_any_algorithm(any_transport()), [&](Communicator& world) {
    check_sum(world, 100);
    if (world.rank() == 4) return;
    expect_blame(ErrorCode::peer_failed, 4, "call 2", [&] { check_sum(world, 100); });
  });
}

TEST_CASE("a rank that exits as soon as it has finished causes no error") {
  const std::size_t count = GENERATE(0, 3, 300'000);
  const auto body = [&](Communicator& world) {
    Terms terms(world, count);
    world.all_reduce(terms.values);
    if (world.rank() % 2 == 0) _exit(0);
    EXPECT(terms.are_summed());
  };
  check_job(4, with_any_algorithm(GENERATE(from_range(all_paths()))), body, Ranks::processes);
}

TEST_CASE("after an error nothing writes the buffer, and a resumed peer reads nothing from it") {
  constexpr std::uint32_t kReused = 0xffff'ffff;
  SharedCount stopped_process;
  SharedCount resumed;
  SharedCount ended;
  const auto body = [&](Communicator& world) {
    std::vector<std::uint32_t> data(kLarge, 7);
    check_sum(world, 1);
    if (world.rank() == 1) {
      stopped_process.add(getpid());
      Request request = world.all_reduce_async(data, Op::max);
      std::this_thread::sleep_for(1ms);
      raise(SIGSTOP);
      resumed.add();
      expect_error(ErrorCode::timeout, "", [&] {
        request.wait();
        call_until_error(world, data);
      });
      EXPECT(std::count(data.begin(), data.end(), kReused) == 0);
      return ended.meet(2);
    }
    expect_blame(ErrorCode::timeout, 1, "",
                 [&] { call_until_error(world, data, {.timeout = 100ms}); });
    std::fill(data.begin(), data.end(), kReused);
    stopped_process.reach(1);
    await([&] {
      kill(static_cast<pid_t>(stopped_process.get()), SIGCONT);
      return resumed.get() != 0;
    });
    ended.meet(2);
    // Gives the transport every chance to go on.
    expect_blame(ErrorCode::timeout, 1, "", [&] { check_sum(world, 1); });
    world = Communicator();
    EXPECT(data == std::vector(kLarge, kReused));
  };
  check_job(2, with_any_algorithm(GENERATE(from_range(all_paths()))), body, Ranks::processes);
}

TEST_CASE("signals disturb neither start-up nor a call") {
  static std::atomic<int> signals;
  const Options options = on_loopback(any_transport());
  MemoryStore store;
  check_ranks(3, Ranks::processes, [&](int rank) {
    // Without SA_RESTART, so that system calls are interrupted.
    struct sigaction action {};
    action.sa_handler = [](int) { ++signals; };
    const itimerval often{{0, 500}, {0, 500}};
    EXPECT(sigaction(SIGALRM, &action, nullptr) == 0);
    EXPECT(setitimer(ITIMER_REAL, &often, nullptr) == 0);

    Communicator world = Context::from_store(store, rank, 3, options).world();
    for (int late = 0; late < 3; ++late) {
      if (rank == late) std::this_thread::sleep_for(30ms);
      check_sum(world, 500'000);
    }
    EXPECT(signals > 0);
  });
}

}  // namespace
}  // namespace ringfold::test
