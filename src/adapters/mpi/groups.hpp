// One context of ringfold's for MPI_COMM_WORLD, and a group in it for each of MPI's communicators.
#pragma once

#include <vector>

#include "adapters/mpi/library.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail::dropin {

// Collective on MPI_COMM_WORLD. Only the first call counts; it succeeds on all ranks or on none.
void open_context();
// The context ends with its last group.
void close_context();

// The ranks in MPI_COMM_WORLD of an intracommunicator, or nothing if some are of another job.
std::vector<int> world_ranks_of(MPI_Comm comm, int size);

// Collective on `comm`, which has these ranks. The group is empty on all ranks or on none.
Communicator join(MPI_Comm comm, const std::vector<int>& world_ranks);

}  // namespace ringfold::detail::dropin
