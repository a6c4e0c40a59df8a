// Starting from an MPI communicator. It is compiled with the program's own mpi.h.
#pragma once

#include "ringfold/context.hpp"
#include "ringfold/mpi.h"

namespace ringfold {

// A context of the processes of an intracommunicator, numbered as there. It is a collective call on
// `comm`, which is not used afterwards.
inline Context from_mpi(MPI_Comm comm, const Options& options = {}) {
  return Context::from_mpi_handle(ringfold_detail_mpi_handle(comm), options);
}

}  // namespace ringfold
