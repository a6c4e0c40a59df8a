// MPI's C functions.
#include "adapters/mpi/front/loader.hpp"

using ringfold::detail::dropin::after_init;
using ringfold::detail::dropin::body;

#define RINGFOLD_COLLECTIVES(suffix, Count, form)                                                  \
  int MPI_Allreduce##suffix(const void* sendbuf, void* recvbuf, Count count,                       \
                            MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {                     \
    return body().form.Allreduce(sendbuf, recvbuf, count, datatype, op, comm);                     \
  }                                                                                                \
  int MPI_Reduce##suffix(const void* sendbuf, void* recvbuf, Count count, MPI_Datatype datatype,   \
                         MPI_Op op, int root, MPI_Comm comm) {                                     \
    return body().form.Reduce(sendbuf, recvbuf, count, datatype, op, root, comm);                  \
  }                                                                                                \
  int MPI_Reduce_scatter##suffix(const void* sendbuf, void* recvbuf, const Count* counts,          \
                                 MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {                \
    return body().form.Reduce_scatter(sendbuf, recvbuf, counts, datatype, op, comm);               \
  }                                                                                                \
  int MPI_Reduce_scatter_block##suffix(const void* sendbuf, void* recvbuf, Count count,            \
                                       MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {          \
    return body().form.Reduce_scatter_block(sendbuf, recvbuf, count, datatype, op, comm);          \
  }                                                                                                \
  int MPI_Bcast##suffix(void* buffer, Count count, MPI_Datatype datatype, int root,                \
                        MPI_Comm comm) {                                                           \
    return body().form.Bcast(buffer, count, datatype, root, comm);                                 \
  }                                                                                                \
  int MPI_Allgather##suffix(const void* sendbuf, Count sendcount, MPI_Datatype sendtype,           \
                            void* recvbuf, Count recvcount, MPI_Datatype recvtype,                 \
                            MPI_Comm comm) {                                                       \
    return body().form.Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype,       \
                                 comm);                                                            \
  }                                                                                                \
  int MPI_Alltoall##suffix(const void* sendbuf, Count sendcount, MPI_Datatype sendtype,            \
                           void* recvbuf, Count recvcount, MPI_Datatype recvtype, MPI_Comm comm) { \
    return body().form.Alltoall(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm); \
  }

extern "C" {

RINGFOLD_COLLECTIVES(, int, ordinary)
// One rank may call this form while another calls the ordinary one.
#if MPI_VERSION >= 4
RINGFOLD_COLLECTIVES(_c, MPI_Count, large)
#endif

int MPI_Barrier(MPI_Comm comm) { return body().Barrier(comm); }

int MPI_Init(int* argc, char*** argv) { return after_init(body().hidden.Init(argc, argv)); }

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return after_init(body().hidden.Init_thread(argc, argv, required, provided));
}

int MPI_Comm_free(MPI_Comm* comm) { return body().Comm_free(comm); }

int MPI_Comm_disconnect(MPI_Comm* comm) { return body().Comm_disconnect(comm); }

// Since every program calls it, it also keeps this library in a link with --as-needed.
int MPI_Finalize() { return body().Finalize(); }

}  // extern "C"
