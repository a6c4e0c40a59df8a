// Two bare workers take turns at UCX's own handshake, which a whole transport goes through too
// quickly to be caught at a chosen step.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>

#include "tests/support/catch.hpp"
#include "tests/transports/harness.hpp"
#include "transports/ucx/worker.hpp"

namespace ringfold::test {
namespace {

// The survivor's steps are in lower case, and the victim's in upper case.
constexpr char kConnect = 'c';
constexpr char kProgress = 'p';

// UCX accepts connections on a thread of its own. No test fails if this is too short for that.
constexpr std::chrono::milliseconds kStepPause{1};

class Side {
 public:
  // Swaps addresses over `line`.
  explicit Side(int line) {
    const std::string own = worker_.address();
    EXPECT(::send(line, own.data(), own.size(), 0) == std::ssize(own));
    EXPECT(::recv(line, peer_.data(), peer_.size(), 0) > 0);
  }

  void take(char step) {
    step == kConnect ? connect() : static_cast<void>(worker_.progress());
    std::this_thread::sleep_for(kStepPause);
  }

  void outlive_peer(int rounds) {
    connect();
    if (endpoint_ == nullptr) return;
    drive_until([&] { return failed_ || --rounds == 0; });
    detail::ucx::Request closing = worker_.cut(endpoint_);
    drive_until([&] { return !closing.pending() && !greeting_.pending(); });
    for (detail::ucx::Worker::Probed left; (left = worker_.probe(0, 0)).message != nullptr;) {
      worker_.discard(left);
    }
  }

 private:
  void connect() {
    if (endpoint_ != nullptr) return;
    const auto on_failure = [](void* failed, ucp_ep_h /*endpoint*/, ucs_status_t /*status*/) {
      *static_cast<bool*>(failed) = true;
    };
    try {
      endpoint_ = worker_.connect({peer_.data(), peer_.size()}, {on_failure, &failed_});
    } catch (const Error&) {
      return;
    }
    greeting_ = worker_.send(endpoint_, 0, {&byte_, 1});
  }

  void drive_until(const Condition& done) {
    await([&] {
      worker_.progress();
      return done();
    });
  }

  detail::ucx::Context context_{"127.0.0.1"};
  detail::ucx::Worker worker_{context_};
  std::array<char, 4096> peer_{};
  ucp_ep_h endpoint_ = nullptr;
  bool failed_ = false;
  std::byte byte_{};
  detail::ucx::Request greeting_;
};

[[noreturn]] void be_victim(int line) {
  Side side(line);
  for (char step = 0; ::recv(line, &step, 1, 0) == 1; ::send(line, &step, 1, 0)) side.take(step);
  _exit(1);
}

// After the steps the victim is killed. The survivor must get an error from UCX, unless it cuts the
// endpoint first, after so many `rounds`, as it would on its lifeline's word.
void check_death_after(const std::string& steps, int rounds = INT_MAX) {
  const std::string failures = run_unconnected({}, 1, Ranks::processes, [&](Rank& /*me*/) {
    EXPECT(setenv("UCX_TLS", "tcp", 1) == 0 && setenv("UCX_LOG_LEVEL", "fatal", 0) == 0);
    std::array<int, 2> ends{};
    EXPECT(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
    const pid_t victim = ::fork();
    EXPECT(victim >= 0);
    ::close(ends[victim == 0 ? 0 : 1]);
    if (victim == 0) be_victim(ends[1]);

    Side survivor(ends[0]);
    for (const char step : steps) {
      char order = static_cast<char>(std::tolower(step));
      if (order == step) {
        survivor.take(step);
      } else {
        EXPECT(::send(ends[0], &order, 1, 0) == 1 && ::recv(ends[0], &order, 1, 0) == 1);
      }
    }
    EXPECT(::kill(victim, SIGKILL) == 0 && ::waitpid(victim, nullptr, 0) == victim);
    survivor.outlive_peer(rounds);
  });
  INFO(steps << ", " << rounds << ": " << failures);
  CHECK(failures.empty());
}

void check_random_deaths(unsigned trials) {
  for (unsigned seed = 0; seed < trials; ++seed) {
    std::mt19937 random(seed);
    std::string steps;
    for (auto left = random() % 24; left > 0; --left) {
      const char step = random() % 4 == 0 ? kConnect : kProgress;
      steps += random() % 2 == 0 ? step : static_cast<char>(std::toupper(step));
    }
    check_death_after(steps, random() % 2 == 0 ? INT_MAX : 1 + static_cast<int>(random() % 3));
  }
}

}  // namespace

// The victim dies with the survivor's answer unread, which resets the connection that the
// survivor's new endpoint takes over.
TEST_CASE("a peer may die between its own connecting and this rank's") {
  check_death_after("CPpp");
  check_death_after("CPpppp");
}

// The survivor reads the dead one's request, and the failure of its own, in one round. Which of the
// two connections is kept depends on the ports, so each try has an even chance to show a fault.
TEST_CASE("a peer may die while both connect at once") {
  for (int tries = 0; tries < 4; ++tries) {
    check_death_after("CPp");
    check_death_after("CPpc");
  }
}

TEST_CASE("a peer may die at any step of UCX's handshake") { check_random_deaths(10); }

TEST_CASE("a peer may die at any step of UCX's handshake, in many orders", "[long]") {
  check_random_deaths(1000);
}

}  // namespace ringfold::test
