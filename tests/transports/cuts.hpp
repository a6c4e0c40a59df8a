// What the transports that cross a network promise when it breaks.
#pragma once

#include <string>

#include "tests/transports/harness.hpp"

namespace ringfold::test {

// Links in every state, to stopped peers on another host, must last for several link timeouts. Then
// that host is cut off, and all must end. Returns what went wrong.
[[nodiscard]] std::string run_stop_and_cut(const Subject& subject);

}  // namespace ringfold::test
