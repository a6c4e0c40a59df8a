// Finds a group of ringfold's for a communicator of MPI's. Programs make thousands of those, so
// they share a few contexts.
#pragma once

#include <memory>

#include "adapters/mpi/library.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail::dropin {

struct SharedContext;

struct Membership {
  std::shared_ptr<const SharedContext> context;
  Communicator group;
};

// Collective on an intracommunicator. The group is empty on all ranks or on none.
Membership join(MPI_Comm comm, int rank, int size);

// Each ends with its last membership.
void close_contexts();

}  // namespace ringfold::detail::dropin
