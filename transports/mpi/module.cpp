#include "bootstrap/loaded_mpi.hpp"
#include "transports/mpi/exchange.hpp"
#include "transports/mpi/posts.hpp"

namespace ringfold::detail::mpi {
namespace {

#define RINGFOLD_QUOTED(text) #text
#define RINGFOLD_TEXT(macro) RINGFOLD_QUOTED(macro)

#if defined(OPEN_MPI)
constexpr const char* kFamily = kOpenMpiFamily;
constexpr const char* kSummary = "MPI's point-to-point calls; built for Open MPI " RINGFOLD_TEXT(
    OMPI_MAJOR_VERSION) "." RINGFOLD_TEXT(OMPI_MINOR_VERSION);
#elif defined(MPICH_VERSION)
constexpr const char* kFamily = kMpichFamily;
constexpr const char* kSummary = "MPI's point-to-point calls; built for MPICH " MPICH_VERSION;
#else
#error "This MPI is of neither Open MPI's family nor MPICH's: set CMAKE_DISABLE_FIND_PACKAGE_MPI."
#endif

int world() { return library().to_fortran(library().world); }

int world_size() {
  int size = 0;
  if (is_entitled_thread()) check(library().Comm_size(library().world, &size), "Comm_size");
  return size;
}

}  // namespace

extern "C" RINGFOLD_API const MpiModule ringfold_mpi_module{.family = kFamily,
                                                            .summary = kSummary,
                                                            .bind = bind,
                                                            .initialize = initialize,
                                                            .world = world,
                                                            .world_size = world_size,
                                                            .join = join};

}  // namespace ringfold::detail::mpi
