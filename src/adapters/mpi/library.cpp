#include "adapters/mpi/library.hpp"

namespace ringfold::detail::dropin {
namespace {

template <typename Function>
void find(Function& function, const char* name, const char* suffix = "") {
  const std::string symbol = std::string("PMPI_") + name + suffix;
  function = reinterpret_cast<Function>(find_mpi_symbol(mpi.process.library, symbol.c_str()));
  if (function == nullptr) {
    throw Failure(MPI_ERR_OTHER, "this process's MPI has no " + symbol +
                                     "; build ringfold with -DMPI_C_COMPILER=<that MPI's mpicc>");
  }
}

template <typename Count>
void find_all(Collectives<Count>& form, const char* suffix) {
  find(form.Allreduce, "Allreduce", suffix);
  find(form.Reduce, "Reduce", suffix);
  find(form.Reduce_scatter, "Reduce_scatter", suffix);
  find(form.Reduce_scatter_block, "Reduce_scatter_block", suffix);
  find(form.Bcast, "Bcast", suffix);
  find(form.Allgather, "Allgather", suffix);
  find(form.Alltoall, "Alltoall", suffix);
}

}  // namespace

Library mpi;

void bind(const Process& process) {
  mpi.process = process;
#define RINGFOLD_FIND(name) find(mpi.name, #name);
  RINGFOLD_PMPI(RINGFOLD_FIND)
  find_all(mpi.ordinary, "");
  if (MPI_VERSION >= 4) {
    find_all(mpi.large, "_c");
  } else if (find_mpi_symbol(process.library, "PMPI_Bcast_c") != nullptr) {
    // A rank that called such a form would miss the ranks that called the ordinary one.
    throw Failure(MPI_ERR_OTHER,
                  "it was built for an MPI without large counts, but this process's has them; "
                  "build ringfold with -DMPI_C_COMPILER=<that MPI's mpicc>");
  }

#ifdef OPEN_MPI
  find(mpi.from_fortran.comm, "Comm_f2c");
  find(mpi.from_fortran.comm_number, "Comm_c2f");
  find(mpi.from_fortran.type, "Type_f2c");
  find(mpi.from_fortran.op, "Op_f2c");
#else
  const auto same = [](int handle) { return handle; };
  mpi.from_fortran = {same, same, same, same};
#endif
  mpi.world = MPI_COMM_WORLD;
  mpi.no_communicator = MPI_COMM_NULL;
  mpi.no_type = MPI_DATATYPE_NULL;
  mpi.int64 = MPI_INT64_T;
  mpi.max = MPI_MAX;
}

bool is_running() {
  int initialized = 0;
  int finalized = 0;
  mpi.Initialized(&initialized);
  mpi.Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

void check(int status, const char* function) {
  if (status != MPI_SUCCESS) throw Failure(status, std::string("MPI_") + function + " failed");
}

}  // namespace ringfold::detail::dropin
