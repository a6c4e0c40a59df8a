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
}

// Open MPI makes one communicator at a time, so a set-up that made one would wait for rank 0's
// MPI_Comm_idup, which rank 1 joins only afterwards.
void pending_duplicate(void) {
  MPI_Comm first = duplicate(MPI_COMM_WORLD);
  MPI_Comm second;
  MPI_Request request;
  if (world_rank == 0) MPI_Comm_idup(MPI_COMM_WORLD, &second, &request);
  use_and_free(first);
  if (world_rank != 0) MPI_Comm_idup(MPI_COMM_WORLD, &second, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  use_and_free(second);
}

// For a job behind a profiler.
void hidden_init(void) {
  MPI_Comm early = duplicate(MPI_COMM_WORLD);
  use_every_collective(early, 0);
  if (world_rank == 0) expect_text("the drop-in has not seen MPI_Init");
  use_every_collective(MPI_COMM_WORLD, 1);
  use_and_free(duplicate(early));
  MPI_Comm_free(&early);
}

static void meet_other_job(MPI_Comm between, int is_child) {
  MPI_Comm merged;
  MPI_Intercomm_merge(between, is_child, &merged);
  int processes = 1;
  PASSED(MPI_Allreduce, MPI_IN_PLACE, &processes, 1, MPI_INT, MPI_SUM, merged);
  CHECK(processes == size_of(merged) && processes > world_size);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&between);
}

void other_job(void) {
  MPI_Comm between;
  MPI_Comm_get_parent(&between);
  const int is_child = between != MPI_COMM_NULL;
  char* arguments[] = {"other_job", NULL};
  if (!is_child) {
    MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &between,
                   MPI_ERRCODES_IGNORE);
  }
  meet_other_job(between, is_child);
  expect_text("other_job=1");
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
  int (*const endings[])(MPI_Comm*) = {MPI_Comm_free, MPI_Comm_disconnect};
  for (int ending = 0; ending < LENGTH(endings); ++ending) {
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    // So that ranks delete this attribute and the drop-in's in different orders.
    if (world_rank == 0) MPI_Comm_set_attr(comm, key, NULL);
    use_every_collective(comm, 1);
    if (world_rank != 0) MPI_Comm_set_attr(comm, key, NULL);
    endings[ending](&comm);
    // It may get the same handle.
    use_and_free(split(MPI_COMM_WORLD, world_rank % 2, 0));
  }

  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_while_finalizing, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  expect_text("closing=3");
}
