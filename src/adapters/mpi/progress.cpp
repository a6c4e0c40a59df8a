#include "adapters/mpi/progress.hpp"

#include <atomic>

#include "adapters/mpi/library.hpp"

namespace ringfold::detail::dropin {
namespace {

// Testing an unfinished request makes every MPI poll its network, which a probe need not. A
// generalized one needs no communicator.
MPI_Request unfinished;
// Two threads may not test one request at once.
std::atomic<bool> available{false};

}  // namespace

void start_nudging() {
  check(mpi.Grequest_start([](void*, MPI_Status*) { return MPI_SUCCESS; },
                           [](void*) { return MPI_SUCCESS; },
                           [](void*, int) { return MPI_SUCCESS; }, nullptr, &unfinished),
        "Grequest_start");
  available = true;
}

void stop_nudging() {
  if (!available.exchange(false)) return;
  mpi.Grequest_complete(unfinished);
  mpi.Wait(&unfinished, MPI_STATUS_IGNORE);
}

void nudge() {
  if (!available.exchange(false, std::memory_order_acquire)) return;
  int done = 0;
  mpi.Test(&unfinished, &done, MPI_STATUS_IGNORE);
  available.store(true, std::memory_order_release);
}

}  // namespace ringfold::detail::dropin
