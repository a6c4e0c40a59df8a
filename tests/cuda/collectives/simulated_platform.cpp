#include "tests/cuda/collectives/simulated_platform.hpp"
#include "tests/api/checks.hpp"
#include "tests/cuda/collectives/platform.hpp"

namespace ringfold::test {

const bool kSimulated = true;

std::size_t slot_bytes() { return 4 << 10; }
std::size_t lap_bytes() { return 64 << 10; }

bool has_device() { return true; }
bool is_crowded() { return false; }

sim::Machine usual_machine() { return {.seed = seed()}; }

void set_up_platform(Ranks /*kind*/) {
  set_variable("RINGFOLD_MODULE_PATH", SIMULATED_MODULE_FOLDER);
  sim::configure(usual_machine());
}

}  // namespace ringfold::test

#if defined(__SANITIZE_THREAD__)
// Otherwise each job's process sleeps for a second as it ends, and a race is reported many times.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "atexit_sleep_ms=0:halt_on_error=1";
}
#endif
