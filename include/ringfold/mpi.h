/* Starting from an MPI communicator, in C. It is compiled with the program's own mpi.h. */
#ifndef RINGFOLD_MPI_H
#define RINGFOLD_MPI_H

#include <mpi.h>

#include "ringfold/ringfold.h"

/* As MPI_Comm_c2f(), which ends the program unless MPI is running. */
static inline int ringfold_detail_mpi_handle(MPI_Comm comm) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  return initialized && !finalized ? (int)MPI_Comm_c2f(comm) : 0;
}

/* A context of the processes of an intracommunicator, numbered as there. It is a collective call
 * on `comm`, which is not used afterwards. */
static inline ringfold_status ringfold_context_from_mpi(MPI_Comm comm,
                                                        const ringfold_options* options,
                                                        ringfold_context* context) {
  return ringfold_context_from_mpi_handle(ringfold_detail_mpi_handle(comm), options, context);
}

#endif
