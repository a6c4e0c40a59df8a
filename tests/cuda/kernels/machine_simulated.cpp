#include "tests/cuda/kernels/machine.hpp"
#include "tests/cuda/sim/control.hpp"

namespace ringfold::test {

bool open_device() {
  sim::configure({.devices = 1,
                  .threads_per_block = static_cast<int>(most_threads()),
                  .memory = std::size_t{16} << 30});
  return true;
}

// Launch bounds mean nothing here.
unsigned most_threads() { return 1024; }

}  // namespace ringfold::test
