// Stands for libringfold in the test of unloading.

#include "bootstrap/exchange.hpp"

extern "C" [[gnu::visibility("default")]] void open_one_rendezvous() {
  ringfold::detail::open_rendezvous({ringfold::kNoTimeout, "lo"});
}
