// What the transport does to the program that hosts it, and what it makes of UCX's variables.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/ucx/pairs.hpp"

namespace ringfold::test {
namespace {

std::string signals_and_environment() {
  std::ostringstream text;
  sigset_t blocked;
  EXPECT(pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0);
  // The C library keeps those in between to itself.
  for (int number = 1; number <= SIGRTMAX; number = number == SIGSYS ? SIGRTMIN : number + 1) {
    struct sigaction action {};
    EXPECT(sigaction(number, nullptr, &action) == 0);
    text << reinterpret_cast<void*>(action.sa_handler) << ' ' << action.sa_flags << ' '
         << sigismember(&blocked, number) << '\n';
  }
  stack_t stack{};
  EXPECT(sigaltstack(nullptr, &stack) == 0);
  text << stack.ss_sp << ' ' << stack.ss_size << ' ' << stack.ss_flags << '\n';
  for (char** entry = environ; *entry != nullptr; ++entry) text << *entry << '\n';
  return text.str();
}

// Returns a name under which all that is written to the descriptor can be read.
std::string capture(int descriptor) {
  EXPECT(dup2(memfd_create("captured", 0), descriptor) == descriptor);
  return "/proc/self/fd/" + std::to_string(descriptor);
}

std::string contents(const std::string& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

}  // namespace

TEST_CASE("signal handling and the environment stay as they were, and SIGHUP still ends a rank") {
  const std::string failures = run_ucx(2, [](Rank& me) {
    std::signal(SIGHUP, SIG_DFL);
    if (me.rank() == 1) std::signal(SIGFPE, [](int) {});
    const std::string before = signals_and_environment();
    me.make();
    me.connect_to_all();
    exchange_letters(me, 1, 20);
    EXPECT(signals_and_environment() == before);
    me.meet();
    kill(getpid(), SIGHUP);
  });
  CHECK(failures == "rank 0 died of signal 1\nrank 1 died of signal 1\n");
}

TEST_CASE(
    "a signal that the program blocks and waits for goes to none of the transport's threads") {
  check_ucx(2, [](Rank& me) {
    me.make();
    me.connect_to_all();
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    EXPECT(pthread_sigmask(SIG_BLOCK, &awaited, nullptr) == 0);
    kill(getpid(), SIGUSR1);
    exchange_letters(me, 1, 20);
    EXPECT(sigwaitinfo(&awaited, nullptr) == SIGUSR1);
    me.meet();
  });
}

TEST_CASE("UCX logs to stderr, and its tcp keeps to the interface of the rank's address") {
  check_ucx(2, [](Rank& me) {
    set_for_ucx("UCX_LOG_LEVEL", "info");
    set_for_ucx("UCX_TLS", "tcp");
    const std::string output = capture(STDOUT_FILENO);
    const std::string log = capture(STDERR_FILENO);
    me.make();
    me.connect_to_all();
    me.meet();
    me.destroy();
    std::fflush(nullptr);
    EXPECT(contents(output).empty());
    const std::string text = contents(log);
    EXPECT(says(text, "tcp/lo"));
    for (std::size_t at = 0; (at = text.find("tcp/", at)) != std::string::npos; ++at) {
      EXPECT(text.compare(at, 6, "tcp/lo") == 0);
    }
  });
}

TEST_CASE("a setting that UCX refuses is an error that names it") {
  check_ucx(1, [](Rank& me) {
    capture(STDERR_FILENO);
    set_for_ucx("UCX_TLS", "pigeons");
    expect_error(ErrorCode::system, "UCX_TLS=pigeons", [&] { me.make(); });
  });
}

TEST_CASE("ranks that UCX cannot link fail to connect, and say so") {
  check_ucx(2, [](Rank& me) {
    capture(STDERR_FILENO);
    if (me.rank() == 0) set_for_ucx("UCX_TLS", "self");
    me.make();
    const transport::Connection outcome = me.connect({1 - me.rank()}).at(0);
    EXPECT(outcome.link == nullptr);
    EXPECT(me.rank() == 1 || says(outcome.failure, "UCX cannot make an endpoint"));
    me.meet_idle();
  });
}

TEST_CASE("no descriptor is left behind") {
  check_ucx(2, [](Rank& me) {
    const std::vector<int> before = open_descriptors();
    me.make();
    me.connect_to_all();
    exchange_letters(me, 2, 20);
    me.meet();
    me.destroy();
    EXPECT(open_descriptors() == before);
  });
}

TEST_CASE("a program may exit while its transport is alive and being sent to", "[unsanitized]") {
  check_ucx(2, [](Rank& me) {
    me.make();
    me.connect_to_all();
    if (me.rank() == 0) {
      await([&] { return me.shown_by(1) == 1; });
      std::exit(0);
    }
    for (std::uint64_t id = 2; me.link().gone().empty(); ++id) {
      const ChannelPtr another = me.link().open(id);
      send(me, *another, {id, 100});
      flush(me, *another);
      me.show(1);
    }
  });
}

}  // namespace ringfold::test
