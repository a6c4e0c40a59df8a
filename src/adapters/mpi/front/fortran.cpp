// The Fortran procedures that would otherwise go straight to PMPI: all of Open MPI's, and those of
// MPICH's mpi_f08 that have no buffer. MPICH's others call the C functions.
#include "adapters/mpi/front/loader.hpp"

using ringfold::detail::dropin::body;

namespace {

using Integer = const MPI_Fint*;

MPI_Comm comm_of(Integer comm) { return body().from_fortran.comm(*comm); }

// In mpi_f08 the argument is optional.
void answer(MPI_Fint* error, int status) {
  if (error != nullptr) *error = status;
}

}  // namespace

// mpi_f08's handles are structures of one integer, so its procedures take the same arguments.
#define RINGFOLD_ALSO_F08(name) [[gnu::alias(#name)]] decltype(name) name##f08_

extern "C" {

void mpi_barrier_(Integer comm, MPI_Fint* error) { answer(error, body().Barrier(comm_of(comm))); }
RINGFOLD_ALSO_F08(mpi_barrier_);

void mpi_comm_free_(MPI_Fint* comm, MPI_Fint* error) {
  MPI_Comm handle = comm_of(comm);
  const int status = body().Comm_free(&handle);
  if (status == MPI_SUCCESS) *comm = body().from_fortran.comm_number(handle);
  answer(error, status);
}
RINGFOLD_ALSO_F08(mpi_comm_free_);

void mpi_finalize_(MPI_Fint* error) { answer(error, body().Finalize()); }
RINGFOLD_ALSO_F08(mpi_finalize_);

}  // extern "C"

#ifdef OPEN_MPI

// Fortran's MPI_IN_PLACE and MPI_BOTTOM are the addresses of these common blocks. Being defined
// here too, they have one address even in libraries that are loaded in local scopes.
extern "C" {
alignas(64) MPI_Fint mpi_fortran_in_place_;
alignas(64) MPI_Fint mpi_fortran_bottom_;
}

namespace {

void* buffer_of(void* buffer) {
  if (buffer == &mpi_fortran_in_place_) return MPI_IN_PLACE;
  return buffer == &mpi_fortran_bottom_ ? MPI_BOTTOM : buffer;
}

MPI_Datatype type_of(Integer type) { return body().from_fortran.type(*type); }

MPI_Op op_of(Integer op) { return body().from_fortran.op(*op); }

}  // namespace

extern "C" {

void mpi_allreduce_(void* send, void* receive, Integer count, Integer type, Integer op,
                    Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Allreduce(buffer_of(send), buffer_of(receive), *count,
                                          type_of(type), op_of(op), comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_allreduce_);

void mpi_reduce_(void* send, void* receive, Integer count, Integer type, Integer op, Integer root,
                 Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce(buffer_of(send), buffer_of(receive), *count, type_of(type),
                                       op_of(op), *root, comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_reduce_);

void mpi_reduce_scatter_(void* send, void* receive, Integer counts, Integer type, Integer op,
                         Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce_scatter(buffer_of(send), buffer_of(receive), counts,
                                               type_of(type), op_of(op), comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_reduce_scatter_);

void mpi_reduce_scatter_block_(void* send, void* receive, Integer count, Integer type, Integer op,
                               Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce_scatter_block(buffer_of(send), buffer_of(receive), *count,
                                                     type_of(type), op_of(op), comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_reduce_scatter_block_);

void mpi_bcast_(void* buffer, Integer count, Integer type, Integer root, Integer comm,
                MPI_Fint* error) {
  answer(error,
         body().ordinary.Bcast(buffer_of(buffer), *count, type_of(type), *root, comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_bcast_);

void mpi_allgather_(void* send, Integer send_count, Integer send_type, void* receive,
                    Integer receive_count, Integer receive_type, Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Allgather(buffer_of(send), *send_count, type_of(send_type),
                                          buffer_of(receive), *receive_count, type_of(receive_type),
                                          comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_allgather_);

void mpi_alltoall_(void* send, Integer send_count, Integer send_type, void* receive,
                   Integer receive_count, Integer receive_type, Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Alltoall(buffer_of(send), *send_count, type_of(send_type),
                                         buffer_of(receive), *receive_count, type_of(receive_type),
                                         comm_of(comm)));
}
RINGFOLD_ALSO_F08(mpi_alltoall_);

}  // extern "C"

#endif
