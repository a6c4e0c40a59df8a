// The contract of Exchange, for every way to start.

#include <fmt/core.h>
#include <sys/mman.h>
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
  check_ranks(size, kind, [&](int rank) {
    const auto exchange = job.join(rank, size);
    EXPECT(exchange->rank() == rank && exchange->size() == size);
    const bool ipv6 = way == Way::master_ipv6 && has_ipv6();
    EXPECT(exchange->host_address() == (ipv6 ? "::1" : "127.0.0.1"));
    check_rounds(*exchange);
  });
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

TEST_CASE("records of the largest size reach everyone though rank 0 goes at once") {
  Job job(any_way());
  constexpr int kSize = 24;
  check_ranks(kSize, kDefaultRanks, [&](int rank) {
    const auto record = [](int of) {
      return std::string(detail::kMaxRecordBytes, static_cast<char>(of));
    };
    const auto records = job.join(rank, kSize)->all_gather(record(rank));
    for (int peer = 0; peer < kSize; ++peer) EXPECT(records[peer] == record(peer));
  });
}

TEST_CASE("a record over the limit fails on all ranks") {
  Job job(any_way());
  check_ranks(3, Ranks::threads, [&](int rank) {
    const auto exchange = job.join(rank, 3);
    const std::string record(rank == 1 ? detail::kMaxRecordBytes + 1 : 0, 'x');
    expect_error(ErrorCode::invalid_argument, "over the limit",
                 [&] { exchange->all_gather(record); });
  });
}

TEST_CASE("a wait may have no limit") {
  Job job(any_way());
  check_ranks(2, Ranks::threads, [&](int rank) { check_rounds(*job.join(rank, 2, {kNoTimeout})); });
}

TEST_CASE("a rank or size out of range is refused, and the job can still start") {
  Job job(any_way());
  expect_error(ErrorCode::invalid_argument, "rank 2 is out of range", [&] { job.join(2, 2); });
  expect_error(ErrorCode::invalid_argument, "rank -1 is out of range", [&] { job.join(-1, 2); });
  expect_error(ErrorCode::invalid_argument, "not 0", [&] { job.join(0, 0); });
  expect_error(ErrorCode::invalid_argument, "not 65537", [&] { job.join(0, 65537); });
  CHECK(job.join(0, 1)->all_gather("a") == std::vector<std::string>{"a"});
}

TEST_CASE("two claims to one rank fail on all ranks, naming both processes") {
  const Way way = any_way();
  const int twin = GENERATE(0, 1);
  CAPTURE(way, twin);
  Job job(way);
  MemoryStore pids;
  check_ranks(3, kDefaultRanks, [&](int index) {
    pids.set(std::to_string(index), std::to_string(getpid()));
    const Error error = expect_blame(ErrorCode::mismatch, twin, "is claimed twice",
                                     [&] { job.join(index == 2 ? twin : index, 3); });
    for (const int claimant : {twin, 2}) {
      const std::string process = fmt::format(
          "pid {} on {}", pids.get(std::to_string(claimant)).value(), detail::host_name());
      EXPECT(std::string_view(error.what()).find(process) != std::string::npos);
    }
  });
}

TEST_CASE("a rank with another size is named on all ranks") {
  const Way way = any_way();
  const int odd_size = GENERATE(2, 4);
  CAPTURE(way, odd_size);
  Job job(way);
  check_ranks(3, kDefaultRanks, [&](int rank) {
    expect_blame(ErrorCode::mismatch, 1, fmt::format("size is {}, but rank 0 says 3", odd_size),
                 [&] { job.join(rank, rank == 1 ? odd_size : 3); });
  });
}

TEST_CASE("the ranks that never arrive are named as soon as one rank times out") {
  const Way way = any_way();
  CAPTURE(way);
  Job job(way);
  check_ranks(2, kDefaultRanks, [&](int rank) {
    const Error error = expect_blame(ErrorCode::timeout, 2, "rank 2 never arrived", [&] {
      job.join(rank, 5, rank == 1 ? JoinOptions{500ms} : JoinOptions{kNoTimeout});
    });
    EXPECT(std::string_view(error.what()).find("nor did ranks 3, 4;") != std::string::npos);
  });
}

TEST_CASE("a missing rank 0 is named") {
  Job job(any_way());
  CHECK(expect_blame(ErrorCode::timeout, 0, "rank 0 never arrived", [&] {
          job.join(1, 2, {50ms});
        }).culprit() == 0);
}

TEST_CASE("a rank that stalls between rounds is named, and hears of it") {
  const Way way = any_way();
  const int stalled = GENERATE(0, 2);
  CAPTURE(way, stalled);
  Job job(way);
  MemoryStore notes;
  check_ranks(3, kDefaultRanks, [&](int rank) {
    const auto exchange = job.join(rank, 3, rank == 1 ? JoinOptions{500ms} : kPatient);
    if (rank == stalled) EXPECT(eventually([&] { return notes.get("failed").has_value(); }));
    expect_blame(ErrorCode::timeout, stalled, "did not go on", [&] { check_rounds(*exchange); });
    notes.set("failed", "");
  });
}

TEST_CASE("abandoning gives the other ranks the original cause and code") {
  const Way way = any_way();
  const int quitter = GENERATE(0, 2);
  const int rounds_before = GENERATE(0, 2);
  CAPTURE(way, quitter, rounds_before);
  Job job(way);
  check_ranks(4, any_kind(), [&](int rank) {
    const auto exchange = job.join(rank, 4);
    check_rounds(*exchange, rounds_before);
    if (rank == quitter) return exchange->abandon({ErrorCode::out_of_memory, "no staging"});
    for (int again = 0; again < 2; ++again) {
      expect_blame(ErrorCode::out_of_memory, quitter, "no staging",
                   [&] { exchange->all_gather("x"); });
      exchange->abandon({ErrorCode::internal, "too late to count"});
    }
  });
}

TEST_CASE("abandoning keeps a culprit, and shortens a huge message") {
  Job job(any_way());
  const Error cause(ErrorCode::peer_failed, "rank 2 is lost" + std::string(100000, '.'), 2);
  check_ranks(3, Ranks::threads, [&](int rank) {
    const auto exchange = job.join(rank, 3);
    if (rank == 1) return exchange->abandon(cause);
    expect_blame(ErrorCode::peer_failed, 2, "is lost", [&] { exchange->all_gather(""); });
  });
}

TEST_CASE("a rank that leaves before the last round is named") {
  const Way way = any_way();
  const int leaver = GENERATE(0, 1);
  CAPTURE(way, leaver);
  Job job(way);
  check_ranks(3, any_kind(), [&](int rank) {
    const auto exchange = job.join(rank, 3);
    check_rounds(*exchange);
    if (rank == leaver) return;
    expect_blame(ErrorCode::peer_failed, leaver, "left", [&] { exchange->all_gather(""); });
  });
}

TEST_CASE("a rank that is killed is named without a timeout") {
  const Way way = GENERATE(Way::master_ipv4, Way::unique_id);
  const int victim = GENERATE(0, 2);
  CAPTURE(way, victim);
  Job job(way);
  CHECK(run_ranks(3, Ranks::processes, [&](int rank) {
          expect_blame(ErrorCode::peer_failed, victim, "died", [&] {
            const auto exchange = job.join(rank, 3, {kNoTimeout});
            if (rank == victim) raise(SIGKILL);
            exchange->all_gather("");
          });
        }) == fmt::format("rank {} died of signal 9\n", victim));
}

TEST_CASE("the interface option gives the host address") {
  Job job(any_way());
  const std::string names[] = {"lo", "127.0.0.2", has_ipv6() ? "[::1]" : "127.0.0.3"};
  const std::string addresses[] = {"127.0.0.1", "127.0.0.2", has_ipv6() ? "::1" : "127.0.0.3"};
  check_ranks(3, Ranks::threads, [&](int rank) {
    EXPECT(job.join(rank, 3, {60s, names[rank]})->host_address() == addresses[rank]);
  });
}

TEST_CASE("an unknown interface on one rank fails on all, listing those that exist") {
  Job job(any_way());
  const std::string name = GENERATE("nowhere0", "203.0.113.77");
  check_ranks(3, Ranks::threads, [&](int rank) {
    const Error error = expect_error(ErrorCode::invalid_setting, "lo (127.0.0.1)", [&] {
      job.join(rank, 3, {60s, rank == 1 ? name : ""})->all_gather("");
    });
    EXPECT(std::string_view(error.what()).find(name) != std::string::npos);
    EXPECT(rank == 1 || error.culprit() == 1);
  });
}

TEST_CASE("signals do not break a wait") {
  Job job(any_way());
  check_ranks(2, Ranks::processes, [&](int rank) {
    if (rank == 0) std::this_thread::sleep_for(20ms);
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    ualarm(500, 500);
    const auto exchange = job.join(rank, 2);
    if (rank == 1) std::this_thread::sleep_for(20ms);
    check_rounds(*exchange);
  });
}

TEST_CASE("Ctrl-C ends a wait for missing ranks, whether or not the program handles it",
          "[unsanitized]") {
  const Way way = GENERATE(Way::master_ipv4, Way::unique_id, Way::store);
  const int rank = GENERATE(0, 1);
  const bool handled = GENERATE(false, true);
  CAPTURE(way, rank, handled);
  const std::string failures = run_ranks(1, Ranks::processes, [&](int) {
    static volatile std::sig_atomic_t pressed = 0;
    if (handled) std::signal(SIGINT, [](int) { pressed = 1; });
    const Resources before = Resources::now();
    std::thread user([waiter = pthread_self()] {
      std::this_thread::sleep_for(30ms);
      pthread_kill(waiter, SIGINT);
    });
    expect_error(ErrorCode::aborted, "interrupted", [&] {
      Job(way).join(rank, 2, {.timeout = kNoTimeout, .interrupted = [] { return pressed != 0; }});
    });
    user.join();
    EXPECT(eventually([&] { return Resources::now() == before; }));
  });
  CHECK(failures == (handled ? "" : "rank 0 died of signal 2\n"));
}

// All ways wait side by side, since the first warning takes ten seconds.
TEST_CASE("a long wait logs who is missing") {
  const Way ways[] = {Way::master_ipv4, Way::unique_id, Way::store};
  check_ranks(6, Ranks::processes, [&](int index) {
    const detail::Descriptor log(memfd_create("log", MFD_CLOEXEC));
    dup2(log.get(), STDERR_FILENO);
    const int rank = index % 2;
    expect_error(ErrorCode::timeout, "never arrived",
                 [&] { Job(ways[index / 2]).join(rank, 2, {11s}); });
    std::string text(1000, '\0');
    EXPECT(pread(log.get(), text.data(), text.size(), 0) > 0);
    EXPECT(text.find(fmt::format("waited 10 s for rank {}", 1 - rank)) != std::string::npos);
  });
}

}  // namespace ringfold::test
