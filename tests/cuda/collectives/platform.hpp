// What differs between the simulator and a real device. A program links one of the two.
#pragma once

#include <cstddef>

namespace ringfold::test {

extern const bool kSimulated;

// The most that one message holds, and that all mailboxes from one rank to another hold at once.
std::size_t slot_bytes();
std::size_t lap_bytes();

// Whether there is a device; if not, it says that the test is skipped. The calling process is left
// fit to fork ranks, which one that has used CUDA is not.
bool has_device();

// In each job's own process, before its first use of CUDA.
void set_up_platform();

}  // namespace ringfold::test
