// Ranks that hold a ucx transport. All are processes, so that each loads UCX afresh.
#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

#include "base/modules.hpp"
#include "tests/support/catch.hpp"
#include "tests/transports/letters.hpp"

namespace ringfold::test {

inline Subject ucx() {
  const auto& module = *static_cast<const transport::Module*>(
      detail::load_module("transport_ucx", "ringfold_transport_module", {UCX_MODULE_FOLDER}));
  return {"ucx", module.make};
}

// Returns what went wrong. The body has yet to make and connect its transport.
[[nodiscard]] inline std::string run_ucx(int size, const Body& body) {
  return run_unconnected(ucx(), size, Ranks::processes, body);
}

inline void check_ucx(int size, const Body& body) {
  const std::string failures = run_ucx(size, body);
  INFO(failures);
  CHECK(failures.empty());
}

// Before make().
inline void set_for_ucx(const char* name, const char* value) {
  EXPECT(setenv(name, value, 1) == 0);
}

inline bool says(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Each rank shows its process id, for Stopped.
inline void link_stoppably(Rank& me) {
  me.make();
  me.connect_to_all();
  me.show(getpid());
  me.meet();
}

// Waits until the other rank has stopped itself. At the end of the scope that rank gets the signal.
class Stopped {
 public:
  explicit Stopped(const Rank& me, int signal = SIGCONT)
      : process_(me.shown_by(1 - me.rank())), signal_(signal) {
    await([&] {
      std::string status;
      std::getline(std::ifstream("/proc/" + std::to_string(process_) + "/status"), status, '\0');
      return says(status, "(stopped)");
    });
  }
  ~Stopped() { kill(process_, signal_); }

 private:
  pid_t process_;
  int signal_;
};

}  // namespace ringfold::test
