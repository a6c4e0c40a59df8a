// Threads call at once, each on communicators of its own, from the very first call on.
#include <pthread.h>
#include <stdlib.h>

#include "scenario.h"

enum { kThreads = 3, kRounds = 4, kCalls = 25, kCount = 20000 };

typedef struct {
  int number;
  MPI_Comm comms[kRounds];
  pthread_t thread;
} Worker;

static void* work(void* argument) {
  Worker* worker = argument;
  int* values = zeroed(kCount * sizeof(int));
  for (int round = 0; round < kRounds; ++round) {
    for (int call = 0; call < kCalls; ++call) {
      // Threads make calls that look alike, so only the values tell if two were crossed.
      const int base = worker->number * 1000 + call;
      const int count = call % 5 == 4 ? kCount : 1;
      for (int at = 0; at < count; ++at) values[at] = base + at;
      TAKEN(MPI_Allreduce, MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, worker->comms[round]);
      for (int at = 0; at < count; ++at) CHECK(values[at] == (base + at) * world_size);
    }
    use_every_collective(worker->comms[round], 1);
    MPI_Comm_free(&worker->comms[round]);
  }
  free(values);
  return NULL;
}

void threads(void) {
  Worker workers[kThreads];
  for (int at = 0; at < kThreads; ++at) {
    workers[at].number = at;
    for (int round = 0; round < kRounds; ++round) {
      MPI_Comm_dup(MPI_COMM_WORLD, &workers[at].comms[round]);
    }
  }
  // Each rank starts them in another order.
  for (int at = 0; at < kThreads; ++at) {
    Worker* worker = &workers[(at + world_rank) % kThreads];
    CHECK(pthread_create(&worker->thread, NULL, work, worker) == 0);
  }
  for (int at = 0; at < kThreads; ++at) pthread_join(workers[at].thread, NULL);
}
