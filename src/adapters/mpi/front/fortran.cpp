// The Fortran procedures that would otherwise go straight to PMPI: all of Open MPI's, and those of
// MPICH's mpi_f08 that have no buffer. MPICH's others call the C functions.
#include "adapters/mpi/front/loader.hpp"

using ringfold::detail::dropin::after_init;
using ringfold::detail::dropin::body;

namespace {

using Integer = const MPI_Fint*;

MPI_Comm comm_of(Integer comm) { return body().from_fortran.comm(*comm); }

// In mpi_f08 the argument is optional.
void answer(MPI_Fint* error, int status) {
  if (error != nullptr) *error = status;
}

void end_communicator(int (*end)(MPI_Comm*), MPI_Fint* comm, MPI_Fint* error) {
  MPI_Comm handle = comm_of(comm);
  const int status = end(&handle);
  if (status == MPI_SUCCESS) *comm = body().from_fortran.comm_number(handle);
  answer(error, status);
}

// MPI's own procedure may have Fortran's constants to set. It is out of sight only if it was loaded
// in a local scope.
template <typename InC, typename... Args>
int initialize(const char* name, InC in_c, Args... args) {
  body();
  auto* const hidden = reinterpret_cast<void (*)(Args..., MPI_Fint*)>(dlsym(RTLD_NEXT, name));
  if (hidden == nullptr) return in_c();
  MPI_Fint status = MPI_SUCCESS;
  hidden(args..., &status);
  return after_init(status);
}

int init(const char* name) {
  return initialize(name, [] { return MPI_Init(nullptr, nullptr); });
}

int init_thread(const char* name, Integer required, MPI_Fint* provided) {
  const auto in_c = [=] { return MPI_Init_thread(nullptr, nullptr, *required, provided); };
  return initialize(name, in_c, required, provided);
}

}  // namespace

// Compilers spell the names in four ways. mpi_f08's handles are structures of one integer, so its
// procedures take the same arguments.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define RINGFOLD_OTHER_NAMES(name, NAME) \
  [[gnu::alias(#name "_")]] decltype(name##_) name, name##__, NAME, name##_f08_

extern "C" {

void mpi_barrier_(Integer comm, MPI_Fint* error) { answer(error, body().Barrier(comm_of(comm))); }
RINGFOLD_OTHER_NAMES(mpi_barrier, MPI_BARRIER);

void mpi_init_(MPI_Fint* error) { answer(error, init(__func__)); }
void mpi_init_thread_(Integer required, MPI_Fint* provided, MPI_Fint* error) {
  answer(error, init_thread(__func__, required, provided));
}
RINGFOLD_OTHER_NAMES(mpi_init, MPI_INIT);
RINGFOLD_OTHER_NAMES(mpi_init_thread, MPI_INIT_THREAD);

void mpi_comm_free_(MPI_Fint* comm, MPI_Fint* error) {
  end_communicator(body().Comm_free, comm, error);
}
RINGFOLD_OTHER_NAMES(mpi_comm_free, MPI_COMM_FREE);

void mpi_comm_disconnect_(MPI_Fint* comm, MPI_Fint* error) {
  end_communicator(body().Comm_disconnect, comm, error);
}
RINGFOLD_OTHER_NAMES(mpi_comm_disconnect, MPI_COMM_DISCONNECT);

void mpi_finalize_(MPI_Fint* error) { answer(error, body().Finalize()); }
RINGFOLD_OTHER_NAMES(mpi_finalize, MPI_FINALIZE);

}  // extern "C"

#ifdef OPEN_MPI

// Fortran's MPI_IN_PLACE and MPI_BOTTOM are the addresses of these common blocks. Being defined
// here too, they have one address even in libraries that are loaded in local scopes.
extern "C" {
alignas(64) MPI_Fint mpi_fortran_in_place_, mpi_fortran_in_place, mpi_fortran_in_place__,
    MPI_FORTRAN_IN_PLACE;
alignas(64) MPI_Fint mpi_fortran_bottom_, mpi_fortran_bottom, mpi_fortran_bottom__,
    MPI_FORTRAN_BOTTOM;
}

namespace {

void* buffer_of(void* buffer) {
  const auto is_one_of = [buffer](auto&... blocks) { return ((buffer == &blocks) || ...); };
  if (is_one_of(mpi_fortran_in_place_, mpi_fortran_in_place, mpi_fortran_in_place__,
                MPI_FORTRAN_IN_PLACE)) {
    return MPI_IN_PLACE;
  }
  const bool is_bottom =
      is_one_of(mpi_fortran_bottom_, mpi_fortran_bottom, mpi_fortran_bottom__, MPI_FORTRAN_BOTTOM);
  return is_bottom ? MPI_BOTTOM : buffer;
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
RINGFOLD_OTHER_NAMES(mpi_allreduce, MPI_ALLREDUCE);

void mpi_reduce_(void* send, void* receive, Integer count, Integer type, Integer op, Integer root,
                 Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce(buffer_of(send), buffer_of(receive), *count, type_of(type),
                                       op_of(op), *root, comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_reduce, MPI_REDUCE);

void mpi_reduce_scatter_(void* send, void* receive, Integer counts, Integer type, Integer op,
                         Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce_scatter(buffer_of(send), buffer_of(receive), counts,
                                               type_of(type), op_of(op), comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_reduce_scatter, MPI_REDUCE_SCATTER);

void mpi_reduce_scatter_block_(void* send, void* receive, Integer count, Integer type, Integer op,
                               Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Reduce_scatter_block(buffer_of(send), buffer_of(receive), *count,
                                                     type_of(type), op_of(op), comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_reduce_scatter_block, MPI_REDUCE_SCATTER_BLOCK);

void mpi_bcast_(void* buffer, Integer count, Integer type, Integer root, Integer comm,
                MPI_Fint* error) {
  answer(error,
         body().ordinary.Bcast(buffer_of(buffer), *count, type_of(type), *root, comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_bcast, MPI_BCAST);

void mpi_allgather_(void* send, Integer send_count, Integer send_type, void* receive,
                    Integer receive_count, Integer receive_type, Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Allgather(buffer_of(send), *send_count, type_of(send_type),
                                          buffer_of(receive), *receive_count, type_of(receive_type),
                                          comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_allgather, MPI_ALLGATHER);

void mpi_alltoall_(void* send, Integer send_count, Integer send_type, void* receive,
                   Integer receive_count, Integer receive_type, Integer comm, MPI_Fint* error) {
  answer(error, body().ordinary.Alltoall(buffer_of(send), *send_count, type_of(send_type),
                                         buffer_of(receive), *receive_count, type_of(receive_type),
                                         comm_of(comm)));
}
RINGFOLD_OTHER_NAMES(mpi_alltoall, MPI_ALLTOALL);

}  // extern "C"

#endif
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
