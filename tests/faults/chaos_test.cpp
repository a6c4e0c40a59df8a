// Seeded trials with kills, stops, cut links and mismatched calls. To run trials A to B - 1 alone,
// set TEST_TRIALS=A:B.

#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <fstream>
#include <random>

#include "tests/faults/chaos.hpp"
#include "tests/faults/faults.hpp"
#include "tests/guest/footprint.hpp"
#include "tests/support/two_hosts.hpp"

namespace ringfold::test::chaos {
namespace {

using std::chrono::microseconds;

Script write_script(int trial) {
  Script script{.seed = seed() + trial};
  std::mt19937_64 random(script.seed);
  const auto below = [&](std::size_t limit) { return static_cast<int>(random() % limit); };
  // Short delays are as likely as long ones, since the phases have steps of every length.
  const auto delay = [&](int doublings) { return microseconds(below(32U << below(doublings))); };
  const std::vector<std::string> transports = guest_transports();
  const std::vector<std::string> algorithms = all_algorithms();
  script.size = 2 + below(below(8) == 0 ? kMostRanks - 1 : 4);
  script.transport = transports[trial % transports.size()];
  script.algorithm = below(2) == 0 ? "auto" : algorithms[below(algorithms.size())];
  script.excludes = below(2) == 0;
  script.by_store = below(2) == 0;

  constexpr Fault kFaults[] = {Fault::kill,    Fault::kill, Fault::kill,     Fault::exit,
                               Fault::stop,    Fault::stop, Fault::pause,    Fault::leave,
                               Fault::abort,   Fault::cut,  Fault::mismatch, Fault::cut,
                               Fault::mismatch};
  Strike& first = script.first;
  first = {kFaults[trial % std::size(kFaults)], Phase::calls, below(script.size), delay(10),
           below(20)};
  if (first.fault == Fault::cut) {
    script.far_ranks = 1 + below((1U << script.size) - 2);
    if (script.transport == "shm")
      script.transport = "shm," + transports[1 + below(transports.size() - 1)];
  }
  const bool from_outside = first.fault <= Fault::pause || first.fault == Fault::cut;
  if (from_outside && below(5) == 0) {
    first.phase = Phase::start_up;
    first.delay = delay(script.transport.ends_with("ucx") ? 14 : 11);
  } else if (first.is_fatal() && below(4) == 0) {
    script.overlaps = true;
  } else if (first.fault != Fault::pause && first.fault != Fault::cut && script.size > 2 &&
             below(2) == 0) {
    const int victim = (first.victim + 1 + below(script.size - 1)) % script.size;
    script.second = {below(4) == 0 ? Fault::stop : Fault::kill, Phase::shrink, victim, delay(10)};
  }
  return script;
}

std::string describe(const Script& script) {
  const auto strike = [](const Strike& one) {
    constexpr const char* kFaults[] = {"kill",  "exit",  "stop",     "pause",
                                       "leave", "abort", "mismatch", "cut"};
    constexpr const char* kPhases[] = {"start-up", "calls", "shrink"};
    return fmt::format("{} of rank {} in {} ({} us, call {})", kFaults[static_cast<int>(one.fault)],
                       one.victim, kPhases[static_cast<int>(one.phase)], one.delay.count(),
                       one.call);
  };
  return fmt::format("{} ranks on {} by {}{}, far {:b}: {}{}", script.size, script.transport,
                     script.algorithm + (script.by_store ? ", from a store" : ""),
                     script.overlaps ? " in pairs" : "", script.far_ranks, strike(script.first),
                     script.second ? ", then " + strike(*script.second) : "");
}

// Acts from outside on one trial's processes.
class Director {
 public:
  Director(const Script& script, const TwoHosts* hosts, Logbook& logbook)
      : script_(script), hosts_(hosts), logbook_(logbook) {}

  void direct() {
    const auto deadline = std::chrono::steady_clock::now() + kHang;
    bool cut = script_.first.fault != Fault::cut;
    for (;; std::this_thread::sleep_for(cut ? 5ms : 100us)) {
      if (!cut && (script_.first.phase == Phase::start_up || logbook_.started == script_.size)) {
        std::this_thread::sleep_for(script_.first.delay);
        hosts_->cut();
        cut = true;
      }
      if (count(State::running) == 0 && count(State::stopped) == 0) return;
      // A stopped rank comes back when the others are through, and must do no harm then.
      if (script_.first.fault == Fault::pause && count(State::stopped) != 0) {
        std::this_thread::sleep_for(std::chrono::milliseconds(script_.seed % 700));
        signal_all(SIGCONT);
      } else if (count(State::running) == logbook_.lingering) {
        logbook_.dismissed = count(State::stopped) == 0;
        signal_all(SIGCONT);
      }
      hung = std::chrono::steady_clock::now() > deadline;
      if (hung) return signal_all(SIGKILL);
    }
  }

  bool hung = false;

 private:
  enum class State { running, stopped, ended };

  // Reaps none, so that their ids stay theirs.
  State state_of(int rank) const {
    siginfo_t news{};
    const int process = logbook_.processes[rank];
    if (process == 0) return State::running;
    waitid(P_PID, process, &news, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
    if (news.si_pid == 0) return State::running;
    return news.si_code == CLD_STOPPED ? State::stopped : State::ended;
  }

  int count(State state) const {
    int ranks = 0;
    for (int rank = 0; rank < script_.size; ++rank) ranks += state_of(rank) == state ? 1 : 0;
    return ranks;
  }

  void signal_all(int number) const {
    for (int rank = 0; rank < script_.size; ++rank) {
      if (const int process = logbook_.processes[rank]; process != 0) kill(process, number);
    }
  }

  const Script& script_;
  const TwoHosts* hosts_;
  Logbook& logbook_;
};

// What must be left in the end: all sound ranks, or the larger side of a cut.
void expect_recovery(const Script& script, const Logbook& logbook) {
  if (script.first.fault == Fault::pause) return EXPECT(logbook.errors == 0);
  EXPECT(logbook.errors != 0);
  if (script.overlaps || script.first.phase == Phase::start_up) return;
  const unsigned all = (1U << script.size) - 1;
  unsigned sound = all;
  if (script.first.is_fatal()) sound &= ~(1U << script.first.victim);
  if (script.second) sound &= ~(1U << script.second->victim);
  if (script.first.fault == Fault::cut) {
    const int far = std::popcount(script.far_ranks);
    const bool far_wins = 2 * far > script.size || (2 * far == script.size && script.is_far(0));
    sound = far_wins ? script.far_ranks : all & ~script.far_ranks;
  }
  unsigned last = 0;
  for (const unsigned group : logbook.groups) last = group != 0 ? group : last;
  expect(last == sound, fmt::format("survivors {:b}, got {:b}", sound, last), __FILE__, __LINE__);
}

void run_trial(const Script& script, const TwoHosts* hosts, Logbook& logbook) {
  MemoryStore store;
  Director director(script, hosts, logbook);
  const auto rank_body = [&](int rank) {
    logbook.processes[rank] = getpid();
    if (hosts != nullptr) hosts->move_to(script.is_far(rank) ? 1 : 0);
    const Footprint before;
    play(script, rank, store, logbook);
    // UCX keeps a thread and its descriptors for as long as it is loaded.
    if (script.transport.ends_with("ucx")) return;
    EXPECT(count_entries("/proc/self/fd") == before.descriptors && count_mappings("memfd:") == 0);
    await([&] { return count_entries("/proc/self/task") == before.threads; });
  };
  std::string failures =
      run_ranks(script.size, Ranks::processes, rank_body, [&] { director.direct(); });
  EXPECT(!director.hung);
  for (const Strike& strike : {script.first, script.second.value_or(script.first)}) {
    const std::size_t line = failures.find(killed(strike.victim));
    if (strike.fault == Fault::kill && line != std::string::npos) {
      failures.erase(line, killed(strike.victim).size());
    }
  }
  expect(failures.empty(), "no failure, got\n" + failures, __FILE__, __LINE__);
  expect_recovery(script, logbook);
}

// The trial has a /dev/shm, a TMPDIR and System V memory of its own, which must end up empty.
std::string run_in_isolation(const Script& script, Logbook& logbook) {
  return run_on_two_hosts([&](const TwoHosts& hosts) {
    EXPECT(unshare(CLONE_NEWNS | CLONE_NEWIPC) == 0);
    const std::string folder = "/dev/shm";
    EXPECT(mount("tmpfs", folder.c_str(), "tmpfs", 0, nullptr) == 0);
    set_variable("TMPDIR", folder.c_str());
    set_variable("RINGFOLD_LOG", "off");
    set_variable("UCX_TLS", "tcp");
    set_variable("UCX_LOG_LEVEL", "fatal");
    run_trial(script, script.first.fault == Fault::cut ? &hosts : nullptr, logbook);
    EXPECT(count_entries(folder.c_str()) == 0);
    std::ifstream segments("/proc/sysvipc/shm");
    EXPECT(std::count(std::istreambuf_iterator<char>(segments), {}, '\n') <= 1);
  });
}

void run_trials(int begin, int end) {
  if (const char* range = std::getenv("TEST_TRIALS")) {
    REQUIRE(std::sscanf(range, "%d:%d", &begin, &end) == 2);
  }
  long calls = 0;
  long errors = 0;
  for (int trial = begin; trial < end; ++trial) {
    const Script script = write_script(trial);
    auto* logbook = new (map_shared(sizeof(Logbook))) Logbook{};
    INFO("trial " << trial << ": " << describe(script));
    const std::string failures = run_in_isolation(script, *logbook);
    INFO(failures);
    CHECK(failures.empty());
    calls += logbook->calls;
    errors += logbook->errors;
    munmap(logbook, sizeof(Logbook));
  }
  fmt::print("{} trials, {} checked results, {} judged errors\n", end - begin, calls, errors);
}

// One of each fault on each transport, in three parts that mostly sleep.
TEST_CASE("chaos trials 0 to 12", "[netns]") { run_trials(0, 13); }
TEST_CASE("chaos trials 13 to 25", "[netns]") { run_trials(13, 26); }
TEST_CASE("chaos trials 26 to 38", "[netns]") { run_trials(26, 39); }

TEST_CASE("chaos trials 39 to 199", "[long]") { run_trials(39, 200); }
TEST_CASE("chaos trials 200 to 399", "[long]") { run_trials(200, 400); }
TEST_CASE("chaos trials 400 to 599", "[long]") { run_trials(400, 600); }
TEST_CASE("chaos trials 600 to 799", "[long]") { run_trials(600, 800); }
TEST_CASE("chaos trials 800 to 999", "[long]") { run_trials(800, 1000); }

}  // namespace
}  // namespace ringfold::test::chaos
