// What follows from a call's counts, whichever executor runs it.
#pragma once

#include <cstddef>

namespace ringfold::detail {

struct Call;

// In all blocks together, as far as all ranks know them.
std::size_t agreed_bytes(const Call& call, int ranks);

// See CallReport::bound_bytes.
std::size_t bound_bytes(const Call& call, int rank, int ranks);

}  // namespace ringfold::detail
