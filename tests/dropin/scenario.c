#include "scenario.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char* program;
int world_rank;
int world_size;

static char situation[256];

static struct {
  const char* function;
  // Passed, then taken.
  long calls[2];
} tallies[] = {
    {"MPI_Allreduce"}, {"MPI_Reduce"},    {"MPI_Reduce_scatter"}, {"MPI_Reduce_scatter_block"},
    {"MPI_Bcast"},     {"MPI_Allgather"}, {"MPI_Alltoall"},       {"MPI_Barrier"}};

void fail(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: rank %d: %s is false; %s\n", file, line, world_rank, condition,
          situation);
  _Exit(EXIT_FAILURE);
}

void describe(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(situation, sizeof situation, format, arguments);
  va_end(arguments);
}

void tally(const char* function, int taken) {
  for (int at = 0; at < LENGTH(tallies); ++at) {
    const size_t length = strlen(tallies[at].function);
    if (strncmp(function, tallies[at].function, length) != 0) continue;
    if (function[length] != '\0' && strcmp(function + length, "_c") != 0) continue;
    __atomic_fetch_add(&tallies[at].calls[taken != 0], 1, __ATOMIC_RELAXED);
  }
}

void expect_text(const char* text) { printf("expect text: %s\n", text); }

void* zeroed(size_t bytes) {
  void* memory = calloc(bytes + 1, 1);
  CHECK(memory != NULL);
  return memory;
}

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

uint64_t noise(uint64_t first, uint64_t second) {
  uint64_t bits = (first + 1) * 0x9e3779b97f4a7c15 + second;
  bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
  bits = (bits ^ bits >> 29) * 0xd6e8feb86659fd93;
  return bits ^ bits >> 32;
}

static void every_collective(void) { use_every_collective(MPI_COMM_WORLD, 1); }

static void two_hosts(void) {
  every_collective();
  if (world_rank == 0) expect_text("3 ranks on 2 hosts, linked by shm+mpi");
}

static const struct {
  const char* name;
  void (*run)(void);
} kScenarios[] = {
#define SCENARIO(name) \
  { #name, name }
    SCENARIO(every_collective), SCENARIO(reductions),    SCENARIO(foreign_reductions),
    SCENARIO(copies),           SCENARIO(communicators), SCENARIO(pending_duplicate),
    SCENARIO(hidden_init),      SCENARIO(other_job),     SCENARIO(lone_failure),
    SCENARIO(unequal_settings), SCENARIO(callbacks),     SCENARIO(threads),
    SCENARIO(pending_send),     SCENARIO(bad_arguments), SCENARIO(mismatch),
    SCENARIO(late_rank),        SCENARIO(bad_setting),   SCENARIO(gpu_aware),
    SCENARIO(huge_shares),      SCENARIO(huge_items),    SCENARIO(two_hosts)};

// Runs the scenarios that its arguments name, in one job.
int main(int argc, char** argv) {
  CHECK(argc > 1);
  program = argv[0];
  const int wanted = strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int level = 0;
  MPI_Init_thread(NULL, NULL, wanted, &level);
  CHECK(level >= wanted);
  world_rank = rank_in(MPI_COMM_WORLD);
  world_size = size_of(MPI_COMM_WORLD);
  finalize_together();

  for (int argument = 1; argument < argc; ++argument) {
    describe("in %s", argv[argument]);
    int at = 0;
    while (strcmp(kScenarios[at].name, argv[argument]) != 0) CHECK(++at < LENGTH(kScenarios));
    kScenarios[at].run();
  }

  CHECK(MPI_Finalize() == MPI_SUCCESS);
  for (int at = 0; at < LENGTH(tallies); ++at) {
    const long* calls = tallies[at].calls;
    if (calls[0] + calls[1] == 0) continue;
    printf("expect: %s taken=%ld passed=%ld\n", tallies[at].function, calls[1], calls[0]);
  }
  return 0;
}
