#pragma once

#include <cstddef>

namespace ringfold::test {

// How often this thread has called malloc or its kin, which operator new does too. Always 0 under
// a sanitizer, which has its own allocator.
std::size_t allocations_of_this_thread();

}  // namespace ringfold::test
