// Reductions that only MPI can compute, between others that are taken.
#include "scenario.h"

// Writes the digits of one number before those of the other, so the order of ranks shows.
static void prepend(void* in, void* in_out, int* count, MPI_Datatype* type) {
  int bytes = 0;
  MPI_Type_size(*type, &bytes);
  for (size_t at = 0; at < *count * (bytes / sizeof(int)); ++at) {
    int left = ((const int*)in)[at];
    for (int rest = ((int*)in_out)[at]; rest > 0; rest /= 10) left *= 10;
    ((int*)in_out)[at] += left;
  }
}

void foreign_reductions(void) {
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Op op;
  MPI_Op_create(prepend, 0, &op);
  int digits[world_size];
  int ones[world_size];
  int in_order = 0;
  for (int rank = 0; rank < world_size; ++rank) {
    digits[rank] = world_rank + 1;
    ones[rank] = 1;
    in_order = in_order * 10 + rank + 1;
  }

  int results[6] = {0};
  PASSED(MPI_Allreduce, digits, &results[0], 1, MPI_INT, op, world);
  use_every_collective(world, 1);
  PASSED(MPI_Reduce, digits, &results[1], 1, MPI_INT, op, 0, world);
  TAKEN(MPI_Bcast, &results[1], 1, MPI_INT, 0, world);
  PASSED(MPI_Reduce_scatter_block, digits, &results[2], 1, MPI_INT, op, world);
  PASSED(MPI_Reduce_scatter, digits, &results[3], ones, MPI_INT, op, world);
  MPI_Datatype pair;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  PASSED(MPI_Allreduce, digits, &results[4], 1, pair, op, world);
  for (int at = 0; at < LENGTH(results); ++at) CHECK(results[at] == in_order);
  MPI_Type_free(&pair);
  MPI_Op_free(&op);

  struct {
    double value;
    int rank;
  } best = {world_rank == 1 ? 2.5 : 1, world_rank};
  PASSED(MPI_Allreduce, MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, world);
  CHECK(best.value == 2.5 && best.rank == 1);
  expect_text("operation");
}
