/* Starting from an MPI communicator in C. */
#include <ringfold/mpi.h>
#include <stdio.h>

int main(void) {
  ringfold_options options = RINGFOLD_OPTIONS_INIT;
  ringfold_context context = NULL;
  ringfold_comm world = NULL;
  int rank = 0;
  int32_t value = 0;
  int passed = 0;

  options.transport = "mpi";
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  value = rank + 1;
  passed = ringfold_context_from_mpi(MPI_COMM_NULL, &options, &context) ==
               RINGFOLD_ERROR_INVALID_ARGUMENT &&
           ringfold_context_from_mpi(MPI_COMM_WORLD, &options, &context) == RINGFOLD_OK &&
           ringfold_context_world(context, &world) == RINGFOLD_OK &&
           ringfold_all_reduce(world, &value, &value, 1, RINGFOLD_INT32, RINGFOLD_SUM, NULL,
                               NULL) == RINGFOLD_OK &&
           value == 3;
  if (!passed) fprintf(stderr, "the sum is %d; last error: %s\n", value, ringfold_last_error());
  ringfold_comm_destroy(world);
  ringfold_context_destroy(context);
  MPI_Finalize();
  return !passed;
}
