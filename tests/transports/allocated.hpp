// Memory from Transport::allocate(), and what it costs the host.
#pragma once

#include "tests/transports/letters.hpp"

namespace ringfold::test {

// Large enough that no transport would rather copy it.
inline constexpr std::size_t kLargeBytes = std::size_t{64} << 10;

// check_linked() for the subjects that allocate.
void check_allocating(int size, const Body& body);

// Likewise with processes alone, for bodies that change their process or race on purpose.
void check_allocating_processes(int size, const Body& body);

// Writes the letter at `place` and sends it from there.
void lend(Rank& me, Channel& channel, const Letter& letter, std::byte* place);

// Waits for the letter, which must come borrowed, and does not release it.
const std::byte* borrow(Rank& me, Channel& channel, const Letter& letter);

// Of the anonymous files that this process has open: the memory in them, and its mappings of them.
std::size_t shared_bytes();
int shared_mappings();

}  // namespace ringfold::test
