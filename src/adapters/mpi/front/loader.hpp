// The front is also loaded into shells and launchers, so nothing happens before an MPI call.
#pragma once

#include <atomic>

#include "adapters/mpi/body.hpp"

#pragma GCC visibility push(hidden)
namespace ringfold::detail::dropin {

extern Body loaded_body;
extern std::atomic<bool> is_loaded;

// Ends the process, with a message, unless its MPI is of the family that this was built for.
[[gnu::cold]] void load_body();

inline const Body& body() {
  if (!is_loaded.load(std::memory_order_acquire)) [[unlikely]] {
    load_body();
  }
  return loaded_body;
}

inline int after_init(int status) {
  if (status == MPI_SUCCESS) body().initialized();
  return status;
}

}  // namespace ringfold::detail::dropin
#pragma GCC visibility pop
