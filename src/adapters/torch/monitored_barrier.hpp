#pragma once

#include <chrono>

#include "ringfold/communicator.hpp"

namespace ringfold::pytorch {

// Rank 0 waits for up to `timeout` for the others. If one is missing, it ends the group with an
// error that names the first of them, or all. The others wait `patience` longer, for rank 0.
// The messages are those that scripts written for Gloo look for.
void monitored_barrier(Communicator& group, std::chrono::milliseconds timeout,
                       std::chrono::milliseconds patience, bool names_all);

}  // namespace ringfold::pytorch
