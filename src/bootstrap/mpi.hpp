// Start-up through MPI. Whatever needs mpi.h is in a module, built for one family of MPIs.
#pragma once

#include <memory>
#include <string>

#include "bootstrap/exchange.hpp"

namespace ringfold::detail {

// The ranks of the intracommunicator with this Fortran handle.
std::unique_ptr<Exchange> join_by_mpi(int fortran_communicator, const JoinOptions& options);

// The ranks of MPI_COMM_WORLD, if the mpi transport is forced, or if the program has initialised
// MPI and its world is the launcher's. Otherwise null, and no MPI has been loaded.
std::unique_ptr<Exchange> join_by_mpi_world_if_suitable(const JoinOptions& options);

// What the module is, or throws why it cannot be used. It neither loads nor initialises MPI.
std::string describe_mpi(const ModulePath& path);

// Marks a thread that is aborting a group. Any thread may, at any time, so that unlike other calls
// this one gives no right to call MPI.
class AbortScope {
 public:
  AbortScope() noexcept;
  AbortScope(const AbortScope&) = delete;
  AbortScope& operator=(const AbortScope&) = delete;
  ~AbortScope();
};

// Some rank may be hung, so MPI_Finalize may never return.
void note_timeout() noexcept;

// What the module is told about the process.
struct MpiProcess {
  // From dlopen(): the process's MPI, or null if it has none yet.
  void* library = nullptr;
  bool (*in_abort_scope)() = nullptr;
  bool (*has_timed_out)() = nullptr;
};

inline constexpr int kMpiModuleVersion = 1;

// The module's ringfold_mpi_module. It is not linked to MPI, so loading it loads none.
struct MpiModule {
  int version = kMpiModuleVersion;
  const char* family;
  const char* summary;
  // Comes before the rest. Loads the MPI that the module was built with if the process has none.
  void (*bind)(const MpiProcess& process);
  // Unless that has been done. MPI is then finalised when the process exits.
  void (*initialize)();
  // The Fortran handle of MPI_COMM_WORLD.
  int (*world)();
  // 0 if this thread may not call MPI.
  int (*world_size)();
  std::unique_ptr<Exchange> (*join)(int fortran_communicator, const JoinOptions& options);
};

}  // namespace ringfold::detail
