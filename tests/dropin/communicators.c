#include "scenario.h"

static MPI_Comm split(MPI_Comm comm, int color, int key) {
  MPI_Comm part;
  MPI_Comm_split(comm, color, key, &part);
  return part;
}

static MPI_Comm duplicate(MPI_Comm comm) {
  MPI_Comm copy;
  MPI_Comm_dup(comm, &copy);
  return copy;
}

static void use_and_free(MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return;
  use_every_collective(comm, size_of(comm) > 1);
  CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && comm == MPI_COMM_NULL);
}

static void use_an_intercommunicator(void) {
  const int side = world_rank % 2;
  MPI_Comm half = split(MPI_COMM_WORLD, side, 0);
  MPI_Comm between;
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - side, 0, &between);
  const int one = 1;
  int others = 0;
  PASSED(MPI_Allreduce, &one, &others, 1, MPI_INT, MPI_SUM, between);
  CHECK(others == world_size - size_of(half));
  PASSED(MPI_Barrier, between);
  expect_text("intercommunicator=1");
  MPI_Comm merged;
  MPI_Intercomm_merge(between, 1 - side, &merged);
  use_and_free(merged);
  MPI_Comm_free(&between);
  use_and_free(half);
}

// All of these share the world's context.
void communicators(void) {
  int stray = 0;
  MPI_Request wildcard;
  MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
  use_every_collective(MPI_COMM_WORLD, 1);
  // It has caught none of ringfold's messages.
  MPI_Send(&world_size, 1, MPI_INT, world_rank, 0, MPI_COMM_WORLD);
  MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
  CHECK(stray == world_size);
  TAKEN(MPI_Barrier, MPI_COMM_WORLD);

  use_every_collective(MPI_COMM_SELF, 0);
  use_an_intercommunicator();

  // MPI gives a freed handle to the next communicator, which here has other ranks in another order.
  for (int round = 0; round < 24; ++round) {
    const uint64_t bits = noise(round, world_rank);
    const int color = bits % 7 == 0 ? MPI_UNDEFINED : bits % 7 < 3;
    use_and_free(split(MPI_COMM_WORLD, color, (int)(bits >> 40)));
  }

  // The same ranks in several at once. The last is never freed.
  MPI_Comm copies[12];
  for (int at = 0; at < LENGTH(copies); ++at) {
    copies[at] = duplicate(at == 0 ? MPI_COMM_WORLD : copies[at - 1]);
    if (at % 2 == 0) use_every_collective(copies[at], 1);
  }
  for (int at = 0; at < LENGTH(copies) - 1; ++at) use_and_free(copies[at]);
  use_every_collective(copies[LENGTH(copies) - 1], 1);
  expect_text("contexts=1");
}

static MPI_Comm ranks_in_mask(int mask) {
  return split(MPI_COMM_WORLD, (mask >> world_rank & 1) != 0 ? 0 : MPI_UNDEFINED, 0);
}

// Without a call on the world, each set of ranks needs a context. Rank 0 is in more sets than it
// keeps idle contexts for, so when the first comes again, only the others still have its context.
void contexts(void) {
  CHECK(world_size == 5);
  MPI_Comm kept = ranks_in_mask(0x11);
  if (kept != MPI_COMM_NULL) use_every_collective(kept, 1);
  static const int kSets[] = {0x07, 0x0b, 0x0d, 0x13, 0x15, 0x19, 0x07, 0x07};
  for (int at = 0; at < LENGTH(kSets); ++at) use_and_free(ranks_in_mask(kSets[at]));
  use_and_free(kept);
  if (world_rank == 0) expect_text("communicators=9 contexts=8");
}

static int use_while_freed(MPI_Comm comm, int key, void* attribute, void* state) {
  (void)key, (void)attribute, (void)state;
  use_every_collective(comm, 0);
  use_every_collective(MPI_COMM_WORLD, 1);
  return MPI_SUCCESS;
}

static int use_while_finalizing(MPI_Comm comm, int key, void* attribute, void* state) {
  (void)comm, (void)key, (void)attribute, (void)state;
  use_every_collective(MPI_COMM_WORLD, 0);
  return MPI_SUCCESS;
}

// Libraries clean up, with collectives, when an attribute is deleted.
void callbacks(void) {
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_while_freed, &key, NULL);
  MPI_Comm comm = duplicate(MPI_COMM_WORLD);
  // So that ranks delete this attribute and the drop-in's in different orders.
  if (world_rank == 0) MPI_Comm_set_attr(comm, key, NULL);
  use_every_collective(comm, 1);
  if (world_rank != 0) MPI_Comm_set_attr(comm, key, NULL);
  MPI_Comm_free(&comm);

  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_while_finalizing, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  expect_text("closing=2");
}
