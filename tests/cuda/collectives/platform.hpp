// What differs between the simulator and a real device. A program links one of the two.
#pragma once

#include <cstddef>

#include "tests/support/ranks.hpp"

namespace ringfold::test {

extern const bool kSimulated;

// The most that one message holds, and that all mailboxes from one rank to another hold at once.
std::size_t slot_bytes();
std::size_t lap_bytes();

// Whether there is a device; if not, it says that the test is skipped. The calling process is left
// fit to fork ranks, which one that has used CUDA is not.
bool has_device();

// Whether all ranks share one real GPU, in a run that is not long. A process then takes a second to
// start, and its kernels only take turns with the others'.
bool is_crowded();

// Threads where it is crowded, since their kernels run side by side.
inline Ranks usual_ranks() { return is_crowded() ? Ranks::threads : kDefaultRanks; }

// In each job's own process, before its first use of CUDA.
void set_up_platform(Ranks kind);

}  // namespace ringfold::test
