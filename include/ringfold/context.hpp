#pragma once

#include <string>
#include <vector>

#include "ringfold/communicator.hpp"
#include "ringfold/export.h"
#include "ringfold/startup.hpp"

namespace ringfold {

// Memory that the other ranks of this host can read where it lies, so that calls on large parts of
// it need no staging copy. Without such ranks it is ordinary memory. It keeps its context alive,
// must outlive the calls that use it, and is not for a forked child to use.
class RINGFOLD_API Allocation {
 public:
  Allocation() noexcept = default;

  // Aligned to a page, and zero at first. Null if the size is 0.
  void* data() const noexcept { return memory_.get(); }
  std::size_t size() const noexcept { return memory_ ? size_ : 0; }

  template <Element T>
  std::span<T> as() const noexcept {
    return {static_cast<T*>(data()), size() / sizeof(T)};
  }

 private:
  friend class Context;

  // Copies share the memory.
  std::shared_ptr<void> memory_;
  std::size_t size_ = 0;
};

// One rank's membership of a job: its links, its progress thread and its view of the others'
// health. A process may hold several, so ranks may be threads. Making one returns once all ranks
// are connected, or throws on all of them. It closes, without waiting for other ranks, when the
// last Context, Communicator, Request and Allocation that refer to it are gone. In a forked child
// their calls throw, and destroying them does nothing. Copies refer to the same context, and any
// thread may use one.
class RINGFOLD_API Context {
 public:
  // Joins the job of `ringfold run`, torchrun, mpirun or srun, or the one that RANK, WORLD_SIZE,
  // MASTER_ADDR and MASTER_PORT describe. With no launcher it is a job of one rank.
  static Context from_environment(const Options& options = {});

  // Each rank from 0 to size - 1 calls it once, with the same id and size.
  static Context from_unique_id(const UniqueId& id, int rank, int size,
                                const Options& options = {});

  // Likewise. The store is not kept.
  static Context from_store(Store& store, int rank, int size, const Options& options = {});

  // From what MPI_Comm_c2f() gives. C++ programs call from_mpi() of ringfold/mpi.hpp instead.
  static Context from_mpi_handle(int fortran_communicator, const Options& options = {});

  // The group of all ranks.
  Communicator world() const { return world_; }

  // Not collective; each rank may use such memory, or not, as it likes. Throws
  // ErrorCode::out_of_memory if there is none, which ends no group.
  Allocation allocate(std::size_t bytes) const;

  // The flight recorder: this rank's last calls on each living group, those in flight included, a
  // line each, oldest first. The lines are for people; their wording may change. Safe while other
  // threads are inside calls.
  std::vector<std::string> recent_calls() const;

 private:
  RINGFOLD_INTERNAL explicit Context(std::shared_ptr<detail::Group> world) noexcept;

  Communicator world_;
};

}  // namespace ringfold
