#include "adapters/mpi/dispatch.hpp"

namespace ringfold::detail::dropin {

extern "C" RINGFOLD_API OpenBody ringfold_mpi_body_1;

const char* ringfold_mpi_body_1(const Process& process, const char* family, Body& body) try {
  if (std::strcmp(family, kFamily) != 0) return "its body was built for another family of MPIs";
  bind(process);
  offer_reductions(body.ordinary);
  offer_copies(body.ordinary);
#if MPI_VERSION >= 4
  offer_reductions(body.large);
  offer_copies(body.large);
#endif
  body.Barrier = barrier;
  body.initialized = initialized;
  body.Comm_free = free_communicator;
  body.Comm_disconnect = disconnect;
  body.Finalize = finalize;
  body.hidden = process;
  body.from_fortran = mpi.from_fortran;
  return nullptr;
} catch (const std::exception& error) {
  static const std::string kObstacle = error.what();
  return kObstacle.c_str();
}

}  // namespace ringfold::detail::dropin
