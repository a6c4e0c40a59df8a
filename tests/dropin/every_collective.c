#include "scenario.h"

enum { kMostRanks = 16 };

// The values come from ranks in the world, so a call that reached the wrong processes shows.
void use_every_collective(MPI_Comm comm, int taken) {
  const int rank = rank_in(comm);
  const int size = size_of(comm);
  const int root = size - 1;
  CHECK(size <= kMostRanks);

  int ranks[kMostRanks];
  int ones[kMostRanks];
  int members[kMostRanks];
  for (int peer = 0; peer < size; ++peer) ranks[peer] = peer;
  MPI_Group group;
  MPI_Group world;
  MPI_Comm_group(comm, &group);
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_translate_ranks(group, size, ranks, world, members);
  MPI_Group_free(&group);
  MPI_Group_free(&world);

  int in[kMostRanks];
  int out[kMostRanks];
  int sum = 0;
  for (int peer = 0; peer < size; ++peer) {
    ones[peer] = 1;
    in[peer] = (1 << world_rank) * (peer + 1);
    sum += 1 << members[peer];
  }

  int result = -1;
  CALL(taken, MPI_Allreduce, in, &result, 1, MPI_INT, MPI_SUM, comm);
  CHECK(result == sum);
  result = -1;
  CALL(taken, MPI_Reduce, in, &result, 1, MPI_INT, MPI_SUM, root, comm);
  CHECK(rank != root || result == sum);
  result = -1;
  CALL(taken, MPI_Reduce_scatter_block, in, &result, 1, MPI_INT, MPI_SUM, comm);
  CHECK(result == sum * (rank + 1));
  result = -1;
  CALL(taken, MPI_Reduce_scatter, in, &result, ones, MPI_INT, MPI_SUM, comm);
  CHECK(result == sum * (rank + 1));
  result = world_rank;
  CALL(taken, MPI_Bcast, &result, 1, MPI_INT, root, comm);
  CHECK(result == members[root]);
  CALL(taken, MPI_Allgather, &world_rank, 1, MPI_INT, out, 1, MPI_INT, comm);
  for (int peer = 0; peer < size; ++peer) CHECK(out[peer] == members[peer]);
  CALL(taken, MPI_Alltoall, in, 1, MPI_INT, out, 1, MPI_INT, comm);
  for (int peer = 0; peer < size; ++peer) CHECK(out[peer] == (1 << members[peer]) * (rank + 1));
  CALL(taken, MPI_Barrier, comm);
}
