#pragma once

namespace ringfold::detail::dropin {

// Throws if the program may give MPI buffers in a GPU's memory. Whether it does so in one call is
// known only to that rank, so the whole communicator has to be left to MPI.
void require_host_buffers();

}  // namespace ringfold::detail::dropin
