// What the drop-in's front and its body know of each other.
#pragma once

#include <mpi.h>

#include "bootstrap/loaded_mpi.hpp"

namespace ringfold::detail::dropin {

#ifdef OPEN_MPI
inline constexpr const char* kFamily = kOpenMpiFamily;
#else
inline constexpr const char* kFamily = kMpichFamily;
#endif

// The collectives that take counts. MPI 4 gives each a second form, whose counts are MPI_Count.
template <typename Count>
struct Collectives {
  int (*Allreduce)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm);
  int (*Reduce)(const void*, void*, Count, MPI_Datatype, MPI_Op, int, MPI_Comm);
  int (*Reduce_scatter)(const void*, void*, const Count*, MPI_Datatype, MPI_Op, MPI_Comm);
  int (*Reduce_scatter_block)(const void*, void*, Count, MPI_Datatype, MPI_Op, MPI_Comm);
  int (*Bcast)(void*, Count, MPI_Datatype, int, MPI_Comm);
  int (*Allgather)(const void*, Count, MPI_Datatype, void*, Count, MPI_Datatype, MPI_Comm);
  int (*Alltoall)(const void*, Count, MPI_Datatype, void*, Count, MPI_Datatype, MPI_Comm);
};

// Between Fortran's arguments and C's.
struct Conversions {
  MPI_Comm (*comm)(MPI_Fint);
  MPI_Fint (*comm_number)(MPI_Comm);
  MPI_Datatype (*type)(MPI_Fint);
  MPI_Op (*op)(MPI_Fint);
};

// What the front has found in the process.
struct Process {
  // From dlopen().
  void* library;
  // The definitions that the front's own hide: MPI's, or those of a profiler.
  int (*Init)(int*, char***);
  int (*Init_thread)(int*, char***, int, int*);
  int (*Comm_free)(MPI_Comm*);
  int (*Comm_disconnect)(MPI_Comm*);
  int (*Finalize)();
};

struct Body {
  Collectives<int> ordinary;
  Collectives<MPI_Count> large;
  int (*Barrier)(MPI_Comm);
  // To be called when MPI_Init has succeeded, once or more.
  void (*initialized)();
  int (*Comm_free)(MPI_Comm*);
  int (*Comm_disconnect)(MPI_Comm*);
  int (*Finalize)();
  Process hidden;
  Conversions from_fortran;
};

// The module's ringfold_mpi_body_1, whose number changes with this file. It makes no MPI call.
// Returns null, or else why it cannot serve this process.
using OpenBody = const char*(const Process& process, const char* family, Body& body);
inline constexpr char kOpenBody[] = "ringfold_mpi_body_1";

}  // namespace ringfold::detail::dropin
