// What the tests of faults have in common.
#pragma once

#include <csignal>
#include <initializer_list>
#include <string>
#include <string_view>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {

inline Options shm_or_tcp() { return {.transport = GENERATE("shm", "tcp"), .timeout = kHang}; }

inline Communicator subgroup_of(Communicator& world, std::initializer_list<int> ranks) {
  return world.subgroup({ranks.begin(), ranks.size()});
}

inline void expect_text(std::string_view text, std::string_view part) {
  expect(text.find(part) != std::string_view::npos,
         '"' + std::string(part) + "\" in \"" + std::string(text) + '"', __FILE__, __LINE__);
}

// What run_job() reports.
inline std::string killed(int rank) {
  return "rank " + std::to_string(rank) + " died of signal 9\n";
}

// A rank that stops itself, for another to resume. Make it before the ranks.
class Sleeper {
 public:
  void stop() {
    process_.add(getpid());
    raise(SIGSTOP);
    resumed_.add();
  }

  void resume() {
    process_.reach(1);
    await([&] {
      kill(static_cast<pid_t>(process_.get()), SIGCONT);
      return resumed_.get() != 0;
    });
  }

 private:
  SharedCount process_;
  SharedCount resumed_;
};

}  // namespace ringfold::test
