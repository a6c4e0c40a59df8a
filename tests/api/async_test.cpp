// Non-blocking calls, and calls from several threads.

#include <algorithm>
#include <future>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

Options any_transport() { return {.transport = GENERATE("shm", "tcp")}; }

TEST_CASE("a call advances while its caller makes no library call") {
  SharedCount finished;
  check_job(3, any_transport(), [&](Communicator& world) {
    Terms terms(world, 1'000'000);
    if (world.rank() == 0) {
      Request request = world.all_reduce_async(terms.values);
      finished.reach(2);
      request.wait();
    } else {
      world.all_reduce(terms.values);
      finished.add();
    }
    EXPECT(terms.are_summed());
  });
}

TEST_CASE("a request is unfinished until all ranks have called, and can be asked again") {
  SharedCount tested;
  check_job(2, any_transport(), [&](Communicator& world) {
    Terms terms(world, 10);
    if (world.rank() == 1) tested.reach(1);
    Request request = world.all_reduce_async(terms.values, Op::sum, {.algorithm = "ring"});
    if (world.rank() == 0) EXPECT(!request.test());
    tested.add();
    await([&] { return request.test(); });
    EXPECT(terms.are_summed());
    EXPECT(request.wait().algorithm == "ring" && request.wait().sent_bytes == 40);
    EXPECT(request.test() && Request().test() && Request().wait().sent_bytes == 0);
  });
}

TEST_CASE("many calls in flight mix with blocking ones and are awaited in any order") {
  const std::vector<std::string> algorithms = all_algorithms();
  check_job(GENERATE(1, 2, 4), any_transport(), [&](Communicator& world) {
    constexpr std::uint32_t kCalls = 200;
    std::vector<Terms> terms;
    terms.reserve(kCalls);
    std::vector<Request> requests;
    for (std::uint32_t i = 0; i < kCalls; ++i) {
      Terms& next = terms.emplace_back(world, i % 25 == 0 ? 200'000 : i * 7, i);
      const CallOptions options{.algorithm = algorithms[i % algorithms.size()]};
      // Ranks need not agree on which calls block.
      if (i % (31 + world.rank()) == 30) {
        world.all_reduce(next.values, Op::sum, options);
        EXPECT(next.are_summed());
      } else {
        requests.push_back(world.all_reduce_async(next.values, Op::sum, options));
      }
    }
    if (world.rank() % 2 == 0) std::reverse(requests.begin(), requests.end());
    for (Request& request : requests) request.wait();
    for (const Terms& each : terms) EXPECT(each.are_summed());
  });
}

TEST_CASE("calls run in the order they were made") {
  check_job(3, any_transport(), [&](Communicator& world) {
    std::vector<std::uint64_t> data(5000, 1);
    std::vector<Request> requests;
    std::uint64_t expected = 1;
    for (int i = 0; i < 30; ++i, expected *= 3) requests.push_back(world.all_reduce_async(data));
    world.all_reduce(data, Op::max);
    EXPECT(data == std::vector(data.size(), expected));
  });
}

TEST_CASE("several threads may call one communicator") {
  check_job(GENERATE(1, 2, 3), any_transport(), [&](Communicator& world) {
    constexpr int kThreads = 4;
    constexpr int kCalls = 300;
    // Any thread's call may meet any other's, so all are alike.
    const auto call_often = [&] {
      for (int i = 0; i < kCalls; ++i) {
        Terms terms(world, 100);
        if (i % 3 == 0) {
          world.all_reduce(terms.values);
        } else {
          Request request = world.all_reduce_async(terms.values);
          while (i % 3 == 1 && !request.test()) std::this_thread::yield();
          request.wait();
        }
        EXPECT(terms.are_summed() && world.statistics().calls > static_cast<std::uint64_t>(i));
      }
    };
    std::vector<std::future<void>> threads(kThreads);
    for (auto& thread : threads) thread = std::async(std::launch::async, call_often);
    for (auto& thread : threads) thread.get();
    EXPECT(world.statistics().calls == kThreads * kCalls);
  });
}

TEST_CASE("dropping or replacing a request waits for its call") {
  check_job(3, any_transport(), [&](Communicator& world) {
    Terms dropped(world, 300'000, 1);
    static_cast<void>(world.all_reduce_async(dropped.values));
    EXPECT(dropped.are_summed());

    Terms replaced(world, 300'000, 2);
    Request request = world.all_reduce_async(replaced.values);
    request = Request();
    EXPECT(replaced.are_summed());
  });
}

TEST_CASE("the error of a dropped request is raised by the next call") {
  check_job(2, any_transport(), [&](Communicator& world) {
    Terms terms(world, 10 + world.rank());
    static_cast<void>(world.all_reduce_async(terms.values));
    expect_error(ErrorCode::mismatch, "call 1", [&] { check_sum(world, 5); });
    Request request = world.all_reduce_async(terms.values);
    expect_error(ErrorCode::mismatch, "call 1", [&] { request.wait(); });
    expect_error(ErrorCode::mismatch, "call 1", [&] { request.test(); });
  });
}

TEST_CASE("a request outlives its context and may end on another thread") {
  check_job(3, any_transport(), [&](Communicator& world) {
    Terms terms(world, 300'000);
    Request request = world.all_reduce_async(terms.values);
    world = Communicator();
    std::async(std::launch::async, [&] { Request(std::move(request)).wait(); }).get();
    EXPECT(terms.are_summed());
  });
}

}  // namespace
}  // namespace ringfold::test
