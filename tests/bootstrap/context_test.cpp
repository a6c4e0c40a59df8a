// The whole of start-up, through the public API, with a rank that fails somewhere in it.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <random>

#include "tests/bootstrap/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/job.hpp"
#include "tests/support/two_hosts.hpp"

namespace {

// Counts this thread's allocations down, and runs the mishap at the last.
thread_local long allocations_left = 0;
thread_local void (*mishap)() = nullptr;

}  // namespace

// A sanitizer has its own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
[[gnu::visibility("default")]] void* operator new(std::size_t bytes) {
  if (--allocations_left == 0) mishap();
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
#endif

namespace ringfold::test {
namespace {

constexpr int kSize = 3;

void check_sum(const Context& context) {
  std::vector<int> values{1};
  context.world().all_reduce(values);
  EXPECT(values[0] == kSize);
}

bool says(const Error& error, std::string_view text) {
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

// Lets the victim's mishap happen at its `moment`th allocation after it has claimed its rank.
class Ambush final : public Store {
 public:
  Ambush(Store& store, long moment) : store_(store), moment_(moment) {}
  ~Ambush() override { allocations_left = 0; }

  void set(std::string_view key, std::string_view value) override {
    store_.set(key, value);
    if (moment_ > 0) allocations_left = std::exchange(moment_, 0);
    // From its last, empty record on, the others need nothing more of it.
    if (value == "+" && key.ends_with("/1") && ++empty_records_ == 2) allocations_left = 0;
  }

  // How often it looks varies, so that does not count.
  std::optional<std::string> get(std::string_view key) override {
    const long left = std::exchange(allocations_left, 0);
    std::optional<std::string> value = store_.get(key);
    allocations_left = left;
    return value;
  }

 private:
  Store& store_;
  long moment_;
  int empty_records_ = 0;
};

struct Trial {
  const char* transport;
  int victim;
  int signal;
  long moment;
};

// Returns how many ranks got an error. None does if the victim had played its part already.
long run_trial(const Trial& trial) {
  const ReservedPort port;
  SharedCount waiting;
  SharedCount victims_pid;
  SharedCount errors;
  SharedCount finished;
  const std::string failures = run_ranks(kSize, Ranks::processes, [&](int rank) {
    setenv("RANK", std::to_string(rank).c_str(), 1);
    setenv("WORLD_SIZE", std::to_string(kSize).c_str(), 1);
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    setenv("MASTER_PORT", std::to_string(port.number()).c_str(), 1);
    static const int kSignal = trial.signal;
    mishap = [] { raise(kSignal); };
    Options options = on_loopback({.transport = trial.transport});
    if (trial.signal == SIGSTOP) options.timeout = 4s;
    // Each rank starts once the one before is waiting, and moments count from then.
    options.interrupted = [&] {
      if (waiting.get() != rank) return false;
      waiting.add();
      if (rank == trial.victim) allocations_left = trial.moment;
      return false;
    };
    if (rank == trial.victim) victims_pid.add(getpid());
    waiting.reach(rank);

    const Resources before = Resources::now();
    const auto start = std::chrono::steady_clock::now();
    const std::shared_ptr<void> on_return(nullptr, [&](void*) {
      finished.add();
      if (finished.get() >= kSize - 1) kill(static_cast<pid_t>(victims_pid.get()), SIGKILL);
    });
    try {
      const Context context = Context::from_environment(options);
      while (rank == trial.victim) pause();
    } catch (const Error& error) {
      errors.add();
      expect(error.culprit() == trial.victim, error.what(), __FILE__, __LINE__);
    }
    // A death takes no timeout to find, not even that for connecting.
    EXPECT(std::chrono::steady_clock::now() - start < kHang / 3);
    EXPECT(eventually([&] { return Resources::now() == before; }));
  });
  expect(failures == fmt::format("rank {} died of signal 9\n", trial.victim),
         fmt::format("{}, signal {}, moment {}: {}", trial.transport, trial.signal, trial.moment,
                     failures),
         __FILE__, __LINE__);
  return errors.get();
}

}  // namespace

// The trials run side by side, since those with a stop wait for the timeout.
TEST_CASE("a rank that is killed or stopped at any moment of start-up is named, and leaves nothing",
          "[unsanitized]") {
  std::mt19937_64 random(seed());
  std::vector<Trial> trials;
  for (const char* transport : {"shm", "tcp"}) {
    for (const int victim : {0, 1}) {
      for (const int signal : {SIGKILL, SIGSTOP}) {
        // Before these, it may not have been admitted, and is only a rank that never arrives.
        for (long from = 40; from < 280; from += 60) {
          trials.push_back({transport, victim, signal, from + static_cast<long>(random() % 60)});
        }
      }
    }
  }
  SharedCount errors;
  check_ranks(static_cast<int>(trials.size()), Ranks::processes,
              [&](int index) { errors.add(run_trial(trials[index])); });
  CHECK(errors.get() >= std::ssize(trials) / 2);
}

TEST_CASE("ranks of a store must have the same token, which is not put there") {
  struct Spy final : Store {
    void set(std::string_view key, std::string_view value) override {
      EXPECT(value.find("sesame") == std::string_view::npos);
      inner.set(key, value);
    }
    std::optional<std::string> get(std::string_view key) override { return inner.get(key); }
    MemoryStore inner;
  } store;
  const std::string odd = GENERATE(as<std::string>(), "sesame", "sesame2", "");
  check_ranks(kSize, kDefaultRanks, [&](int rank) {
    const Options options = on_loopback({.transport = "tcp", .token = rank == 2 ? odd : "sesame"});
    const auto start = [&] { check_sum(Context::from_store(store, rank, kSize, options)); };
    if (odd == "sesame") return start();
    EXPECT(!says(expect_blame(ErrorCode::mismatch, 2, "RINGFOLD_TOKEN", start), "sesame"));
  });
}

TEST_CASE("a job on one host has no socket but on loopback, whatever its host ids", "[netns]") {
  const std::string failures = run_on_two_hosts([](const TwoHosts&) {
    MemoryStore store;
    SharedCount steps;
    const std::string inner = run_ranks(5, Ranks::processes, [&](int rank) {
      const Context context =
          Context::from_store(store, rank, 5, {.timeout = kHang, .host_id = std::to_string(rank)});
      steps.meet(5);
      const std::shared_ptr<void> on_return(nullptr, [&](void*) { steps.meet(5); });
      if (rank != 0) return;
      TwoHosts::shell("ss -Hltn | grep -q 127.0.0.1; ! ss -Hatun | grep -v ' 127.0.0.1:'");
    });
    expect(inner.empty(), inner, __FILE__, __LINE__);
  });
  INFO(failures);
  CHECK(failures.empty());
}

TEST_CASE("info tells that there is a token, and not what it is") {
  check_ranks(1, Ranks::processes, [](int) {
    setenv("RINGFOLD_TOKEN", "sesame", 1);
    const std::vector<SettingInfo> settings = info().settings;
    const auto token = std::ranges::find(settings, "RINGFOLD_TOKEN", &SettingInfo::name);
    EXPECT(token != settings.end() && token->value == "(hidden)" && !token->is_default);
  });
}

TEST_CASE("a rank that runs out of memory in set-up fails all with that cause, and a retry works",
          "[unsanitized]") {
  const Options options = on_loopback({.transport = GENERATE("shm", "tcp")});
  SharedCount failures;
  static bool happened = false;
  happened = true;
  for (long moment = 1; std::exchange(happened, false); moment += long_run() ? 1 : 17) {
    CAPTURE(options.transport, moment);
    MemoryStore first;
    MemoryStore second;
    check_ranks(kSize, Ranks::threads, [&](int rank) {
      mishap = [] {
        happened = true;
        throw std::bad_alloc();
      };
      try {
        Ambush store(first, rank == 1 ? moment : 0);
        Context::from_store(store, rank, kSize, options);
      } catch (const Error& error) {
        expect(says(error, "out of memory") && (rank == 1 || error.culprit() == 1), error.what(),
               __FILE__, __LINE__);
        failures.add();
      }
      check_sum(Context::from_store(second, rank, kSize, options));
    });
    CHECK(failures.get() % kSize == 0);
  }
  CHECK(failures.get() > 3 * kSize);
}

}  // namespace ringfold::test
