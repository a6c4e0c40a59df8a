#pragma once

#include "ringfold/communicator.hpp"
#include "ringfold/export.h"
#include "ringfold/startup.hpp"

namespace ringfold {

// One rank's membership of a job: its links, its progress thread and its view of the others'
// health. A process may hold several, so ranks may be threads. Making one returns once all ranks
// are connected, or throws on all of them. It closes, without waiting for other ranks, when the
// last Context, Communicator and Request that refer to it are gone.
class RINGFOLD_API Context {
 public:
  // From RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. With no launcher it is a job of one rank.
  static Context from_environment(const Options& options = {});

  static Context from_unique_id(const UniqueId& id, int rank, int size,
                                const Options& options = {});

  static Context from_store(Store& store, int rank, int size, const Options& options = {});

  // The group of all ranks.
  Communicator world() const { return world_; }

 private:
  explicit Context(std::shared_ptr<detail::Group> world) noexcept;

  Communicator world_;
};

}  // namespace ringfold
