#define _POSIX_C_SOURCE 200809L

#include <time.h>

#include "scenario.h"

static int errors_handled;

static void count_error(MPI_Comm* comm, int* status, ...) {
  (void)comm, (void)status;
  ++errors_handled;
}

static MPI_Comm forgiving_world(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  errors_handled = 0;
  return comm;
}

static int class_of(int status) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(status, &error_class);
  return error_class;
}

// MPI refuses them in its own words, and the communicator works on.
void bad_arguments(void) {
  MPI_Comm comm = forgiving_world();
  use_every_collective(comm, 1);
  float in[16] = {0};
  float out[16];
#define REFUSED(error_class, ...) CHECK(class_of(ATTEMPT(0, __VA_ARGS__)) == (error_class))
  REFUSED(MPI_ERR_COUNT, MPI_Bcast, in, -1, MPI_FLOAT, 0, comm);
  REFUSED(MPI_ERR_OP, MPI_Allreduce, in, out, 1, MPI_FLOAT, MPI_BXOR, comm);
  REFUSED(MPI_ERR_OP, MPI_Reduce_scatter_block, in, out, 1, MPI_FLOAT, MPI_OP_NULL, comm);
  REFUSED(MPI_ERR_ROOT, MPI_Reduce, in, out, 1, MPI_FLOAT, MPI_SUM, world_size, comm);
  REFUSED(MPI_ERR_ROOT, MPI_Bcast, in, 1, MPI_FLOAT, world_size, comm);
  REFUSED(MPI_ERR_TYPE, MPI_Allgather, in, 1, MPI_FLOAT, out, 1, MPI_DATATYPE_NULL, comm);
  REFUSED(MPI_ERR_COUNT, MPI_Alltoall, in, -1, MPI_FLOAT, out, 1, MPI_FLOAT, comm);
  CHECK(errors_handled == 7);

  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  REFUSED(MPI_ERR_COMM, MPI_Barrier, MPI_COMM_NULL);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  use_every_collective(comm, 1);
  MPI_Comm_free(&comm);
}

// Rank 1's second call must not be taken for the others' first.
void lone_failure(void) {
  MPI_Comm comm = forgiving_world();
  float in[2] = {0};
  float out[16];
  const int count = world_rank == 1 ? 2 : 1;
  const int status = ATTEMPT(1, MPI_Allgather, in, count, MPI_FLOAT, out, 1, MPI_FLOAT, comm);
  CHECK(class_of(status) == (world_rank == 1 ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER));
  CHECK(ATTEMPT(1, MPI_Allgather, in, 1, MPI_FLOAT, out, 1, MPI_FLOAT, comm) != 0);
  expect_text("sends 8 bytes to each rank, but receives 4");
  MPI_Comm_free(&comm);
}

// It ends that communicator, and no other.
void mismatch(void) {
  MPI_Comm comm = forgiving_world();
  use_every_collective(MPI_COMM_WORLD, 1);
  use_every_collective(comm, 1);
  int values[2] = {0};
  const int count = world_rank == 1 ? 2 : 1;
  CHECK(ATTEMPT(1, MPI_Allreduce, MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm) != 0);
  CHECK(ATTEMPT(1, MPI_Barrier, comm) != 0);
  CHECK(errors_handled == 2);
  expect_text("MPI_Allreduce failed: rank 1");
  use_every_collective(MPI_COMM_WORLD, 1);
  MPI_Comm_free(&comm);
}

// With a timeout asked for. Rank 1 stays away until rank 0 has given up.
void late_rank(void) {
  MPI_Comm comm = forgiving_world();
  use_every_collective(comm, 1);
  if (world_rank == 0) {
    CHECK(ATTEMPT(1, MPI_Barrier, comm) != 0 && errors_handled == 1);
    expect_text("MPI_Barrier failed: rank 1");
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else if (world_rank == 1) {
    for (int has_given_up = 0; !has_given_up; nanosleep(&(struct timespec){0, 10000000}, NULL)) {
      MPI_Iprobe(0, 0, MPI_COMM_WORLD, &has_given_up, MPI_STATUS_IGNORE);
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void expect_all_to_pass(MPI_Comm comm) {
  use_every_collective(comm, 0);
  expect_text("set_up");
}

// For a job in which rank 1's RINGFOLD_ALGORITHM is no algorithm.
void bad_setting(void) {
  if (world_rank == 1) expect_text("are left to MPI: RINGFOLD_ALGORITHM");
  expect_all_to_pass(forgiving_world());
  expect_all_to_pass(MPI_COMM_WORLD);
}

// For a job in which it only differs from the others'.
void unequal_settings(void) {
  if (world_rank == 0) expect_text("are left to MPI");
  expect_all_to_pass(MPI_COMM_WORLD);
}

// For a job in which only rank 1 has loaded a GPU's driver.
void gpu_aware(void) {
  if (world_rank == 1) expect_text("are left to MPI: libcuda.so is loaded");
  expect_all_to_pass(MPI_COMM_WORLD);
}
