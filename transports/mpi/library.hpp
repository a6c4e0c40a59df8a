// MPI's functions and constants, looked up at run time.
#pragma once

#include <mpi.h>

#include "bootstrap/mpi.hpp"

namespace ringfold::detail::mpi {

// clang-format off
#define RINGFOLD_MPI_FUNCTIONS(X)                                                              \
  X(Comm_create_keyval) X(Comm_free) X(Comm_rank) X(Comm_set_attr) X(Comm_set_errhandler)      \
  X(Comm_size) X(Comm_split) X(Comm_test_inter) X(Error_string) X(Finalize) X(Finalized)       \
  X(Get_count) X(Ibarrier) X(Improbe) X(Imrecv) X(Init_thread) X(Initialized)                  \
  X(Ireduce_scatter_block) X(Is_thread_main) X(Isend) X(Query_thread) X(Test) X(Testsome)
// clang-format on

struct Library {
#define RINGFOLD_DECLARE(name) decltype(&MPI_##name) name;  // NOLINT(bugprone-macro-parentheses)
  RINGFOLD_MPI_FUNCTIONS(RINGFOLD_DECLARE)
#undef RINGFOLD_DECLARE
  MPI_Comm (*from_fortran)(MPI_Fint);
  MPI_Fint (*to_fortran)(MPI_Comm);

  MPI_Comm world;
  MPI_Comm self;
  MPI_Comm no_communicator;
  MPI_Request no_request;
  MPI_Datatype byte;
  MPI_Datatype uint64;
  MPI_Op sum;
  MPI_Errhandler errors_return;

  MpiProcess process;
};

// The first call that succeeds decides.
void bind(const MpiProcess& process);

// After bind().
const Library& library();

// Throws unless `status`, which MPI_<function> returned, is success.
void check(int status, const char* function);

int thread_level();

// Whether the thread level lets this thread call MPI at all.
bool is_entitled_thread();

}  // namespace ringfold::detail::mpi
