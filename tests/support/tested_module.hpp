// TEST_TRANSPORT=NAME runs the conformance suite and the collective tests on the module of that
// name, which is sought in RINGFOLD_MODULE_PATH. In the collective tests it takes the place of tcp.
#pragma once

#include <cstdlib>

namespace ringfold::test {

// Null when the built-in transports are tested.
inline const char* tested_module() { return std::getenv("TEST_TRANSPORT"); }

inline const char* network_transport() {
  return tested_module() != nullptr ? tested_module() : "tcp";
}

}  // namespace ringfold::test
