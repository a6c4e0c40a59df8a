/* The C ABI, from C99. The argument names the case to run. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "c_ranks.h"

static int master_port;

static ringfold_status sum(ringfold_comm comm, int32_t* data, size_t count,
                           const ringfold_call_options* options, ringfold_request* request) {
  return ringfold_all_reduce(comm, data, data, count, RINGFOLD_INT32, RINGFOLD_SUM, options,
                             request);
}

/* Takes the context, which the communicator outlives. */
static ringfold_comm world_of(ringfold_context context) {
  ringfold_comm world = NULL;
  CHECK_OK(ringfold_context_world(context, &world));
  CHECK_OK(ringfold_context_destroy(context));
  return world;
}

static ringfold_comm join(int rank, int size) {
  const ringfold_store store = shared_store();
  const ringfold_options options = on_loopback();
  ringfold_context context = NULL;
  CHECK_OK(ringfold_context_from_store(&store, rank, size, &options, &context));
  return world_of(context);
}

static void check_and_leave(ringfold_comm world, int rank, int size) {
  int found = -1;
  CHECK(ringfold_comm_rank(world, &found) == RINGFOLD_OK && found == rank);
  CHECK(ringfold_comm_size(world, &found) == RINGFOLD_OK && found == size);
  const double input[2] = {rank, 5};
  double output[2] = {0};
  CHECK_OK(
      ringfold_all_reduce(world, input, output, 2, RINGFOLD_FLOAT64, RINGFOLD_AVERAGE, NULL, NULL));
  CHECK(output[0] == (size - 1) / 2.0 && output[1] == 5);
  CHECK_OK(ringfold_comm_destroy(world));
}

static void set_number(const char* name, int number) {
  char text[16];
  snprintf(text, sizeof text, "%d", number);
  setenv(name, text, 1);
}

static void environment(int rank, int size) {
  set_number("RANK", rank);
  set_number("WORLD_SIZE", size);
  set_number("MASTER_PORT", master_port);
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  setenv("RINGFOLD_IFNAME", "lo", 1);
  ringfold_context context = NULL;
  CHECK_OK(ringfold_context_from_environment(NULL, &context));
  check_and_leave(world_of(context), rank, size);
}

static void unique_id(int rank, int size) {
  const ringfold_store mail = shared_store();
  ringfold_options options = on_loopback();
  options.transport = "TCP";
  options.reproducible = RINGFOLD_ON;
  ringfold_unique_id id;
  if (rank == 0) {
    CHECK_OK(ringfold_unique_id_create(&options, &id));
    mail.set(mail.user, "id", &id, sizeof id);
  }
  meet(size);
  int64_t got = 0;
  CHECK(mail.get(mail.user, "id", &id, sizeof id, &got) == 0 && got == sizeof id);
  ringfold_context context = NULL;
  CHECK_OK(ringfold_context_from_unique_id(&id, rank, size, &options, &context));
  ringfold_comm world = world_of(context);

  ringfold_call_options ring = RINGFOLD_CALL_OPTIONS_INIT;
  ring.algorithm = "ring";
  CHECK_REFUSED(sum(world, NULL, 0, &ring, NULL), "reproducible");
  check_and_leave(world, rank, size);
}

static int failing_set(void* user, const char* key, const void* value, size_t size) {
  (void)user, (void)key, (void)value, (void)size;
  return 42;
}

static void store(int rank, int size) {
  const ringfold_options options = on_loopback();
  ringfold_context context = NULL;
  ringfold_store broken = shared_store();
  broken.set = failing_set;
  CHECK_FAILS(ringfold_context_from_store(&broken, rank, size, &options, &context),
              RINGFOLD_ERROR_SYSTEM, "returned 42");
  broken.get = NULL;
  CHECK_REFUSED(ringfold_context_from_store(&broken, rank, size, &options, &context), "null");
  meet(size);
  check_and_leave(join(rank, size), rank, size);
}

static void requests(int rank, int size) {
  /* More than one page of the handle table. */
  enum { kCalls = 1500 };
  static int32_t data[kCalls][2];
  static ringfold_request pending[kCalls];
  ringfold_comm world = join(rank, size);
  int finished = 1;
  if (rank != 0) meet(size);
  for (int i = 0; i < kCalls; ++i) {
    data[i][1] = i;
    CHECK_OK(sum(world, data[i], 2, NULL, &pending[i]));
  }
  if (rank == 0) {
    CHECK(ringfold_request_test(pending[0], &finished) == RINGFOLD_OK && !finished);
    CHECK(ringfold_request_wait_for(pending[0], 5, &finished) == RINGFOLD_OK && !finished);
    meet(size);
  }
  do {
    usleep(100);
    CHECK_OK(ringfold_request_test(pending[0], &finished));
  } while (!finished);
  CHECK_OK(ringfold_request_wait(pending[kCalls / 2]));
  for (int i = 0; i < kCalls; ++i) {
    CHECK_OK(ringfold_request_destroy(pending[i]));
    CHECK(data[i][1] == i * size);
  }
  ringfold_statistics totals = RINGFOLD_STATISTICS_INIT;
  CHECK_OK(ringfold_comm_statistics(world, &totals));
  CHECK(totals.calls == kCalls && totals.sent_bytes == sizeof data);
  CHECK(totals.bound_bytes == sizeof data);
  CHECK_OK(ringfold_comm_destroy(world));
}

static void check_bad_options(void) {
  ringfold_options options = on_loopback();
  ringfold_unique_id id;
  options.transport = "pigeon";
  CHECK_FAILS(ringfold_unique_id_create(&options, &id), RINGFOLD_ERROR_INVALID_SETTING, "pigeon");
  options = on_loopback();
  options.reproducible = 3;
  CHECK_FAILS(ringfold_unique_id_create(&options, &id), RINGFOLD_ERROR_INVALID_SETTING,
              "RINGFOLD_ON");
  options = on_loopback();
  options.timeout_ms = -1;
  CHECK_FAILS(ringfold_unique_id_create(&options, &id), RINGFOLD_ERROR_INVALID_SETTING, "timeout");
}

static void errors(int rank, int size) {
  CHECK(strcmp(ringfold_last_error(), "") == 0 && ringfold_last_error_culprit() == -1);
  CHECK(strcmp(ringfold_status_name(RINGFOLD_OK), "ok") == 0);
  CHECK(strcmp(ringfold_status_name(-7), "invalid") == 0);
  check_bad_options();

  ringfold_comm world = join(rank, size);
  int32_t data[2] = {0};
  ringfold_request request = (ringfold_request)data;
  CHECK_REFUSED(sum(world, NULL, 2, NULL, &request), "null");
  CHECK(request == NULL && ringfold_last_error_culprit() == -1);
  /* The low byte of each is valid. */
  CHECK_REFUSED(ringfold_all_reduce(world, data, data, 2, 256, RINGFOLD_SUM, NULL, NULL), "type");
  CHECK_REFUSED(ringfold_all_reduce(world, data, data, 2, RINGFOLD_INT32, -256, NULL, NULL),
                "operation");

  if (rank == 0) {
    ringfold_call_options brief = RINGFOLD_CALL_OPTIONS_INIT;
    brief.timeout_ms = 20;
    int finished = 0;
    CHECK_OK(sum(world, data, 2, &brief, &request));
    CHECK_FAILS(ringfold_request_wait(request), RINGFOLD_ERROR_TIMEOUT, "rank 1");
    CHECK_FAILS(ringfold_request_test(request, &finished), RINGFOLD_ERROR_TIMEOUT, "rank 1");
    CHECK(finished && ringfold_last_error_culprit() == 1);
    CHECK_OK(ringfold_request_destroy(request));
  }
  meet(size);
  if (rank == 1) {
    CHECK_OK(ringfold_comm_abort(world, "enough"));
    CHECK_OK(ringfold_comm_abort(world, NULL));
    CHECK_FAILS(sum(world, data, 2, NULL, NULL), RINGFOLD_ERROR_ABORTED, "enough");
  }
  CHECK_OK(ringfold_comm_destroy(world));
}

static void check_not_a_handle(void* bad, const char* text) {
  ringfold_statistics totals = RINGFOLD_STATISTICS_INIT;
  ringfold_comm comm = NULL;
  int number = 0;
  CHECK_REFUSED(ringfold_context_world(bad, &comm), text);
  CHECK_REFUSED(ringfold_comm_rank(bad, &number), text);
  CHECK_REFUSED(ringfold_comm_size(bad, &number), text);
  CHECK_REFUSED(ringfold_comm_statistics(bad, &totals), text);
  CHECK_REFUSED(ringfold_comm_abort(bad, NULL), text);
  CHECK_REFUSED(sum(bad, NULL, 0, NULL, NULL), text);
  CHECK_REFUSED(ringfold_request_test(bad, &number), text);
  CHECK_REFUSED(ringfold_request_wait(bad), text);
  const ringfold_status destroyed = bad == NULL ? RINGFOLD_OK : RINGFOLD_ERROR_INVALID_ARGUMENT;
  CHECK(ringfold_context_destroy(bad) == destroyed);
  CHECK(ringfold_comm_destroy(bad) == destroyed);
  CHECK(ringfold_request_destroy(bad) == destroyed);
}

static void handles(int rank, int size) {
  const ringfold_store one_store = shared_store();
  const ringfold_options options = on_loopback();
  ringfold_context context = NULL;
  ringfold_context none = NULL;
  ringfold_comm gone = NULL;
  ringfold_request request = NULL;
  CHECK_OK(ringfold_context_from_store(&one_store, rank, size, &options, &context));
  CHECK_OK(ringfold_context_world(context, &gone));
  CHECK_OK(sum(gone, NULL, 0, NULL, &request));

  CHECK_REFUSED(ringfold_context_from_store(NULL, rank, size, &options, &none), "`store`");
  CHECK_REFUSED(ringfold_context_from_unique_id(NULL, rank, size, &options, &none), "`id`");
  CHECK_REFUSED(ringfold_context_from_store(&one_store, rank, size, &options, NULL), "`context`");
  CHECK_REFUSED(ringfold_unique_id_create(&options, NULL), "`id`");
  CHECK_REFUSED(ringfold_context_world(context, NULL), "`comm`");
  CHECK_REFUSED(ringfold_comm_rank(gone, NULL), "`rank`");
  CHECK_REFUSED(ringfold_comm_size(gone, NULL), "`size`");
  CHECK_REFUSED(ringfold_comm_statistics(gone, NULL), "`statistics`");
  CHECK_REFUSED(ringfold_request_test(request, NULL), "`finished`");

  /* A handle of one kind is not one of another. */
  CHECK_REFUSED(ringfold_comm_destroy((ringfold_comm)context), "not a handle");
  CHECK_REFUSED(ringfold_comm_destroy((ringfold_comm)request), "not a handle");

  /* The new handle takes the old one's place in the table. */
  CHECK_OK(ringfold_comm_destroy(gone));
  ringfold_comm world = world_of(context);
  CHECK_OK(ringfold_request_destroy(request));
  check_not_a_handle(NULL, "null");
  void* const bad[] = {gone, context, request, &rank, (void*)1, (void*)UINTPTR_MAX};
  for (size_t i = 0; i < sizeof bad / sizeof(void*); ++i)
    check_not_a_handle(bad[i], "not a handle");
  check_and_leave(world, rank, size);
}

static void struct_sizes(int rank, int size) {
  ringfold_store one_store = shared_store();
  struct {
    ringfold_options known;
    uint64_t later;
  } options = {on_loopback(), 1};
  ringfold_context context = NULL;
  const size_t bad_sizes[] = {0, sizeof options.known - 1, SIZE_MAX};
  for (size_t i = 0; i < sizeof bad_sizes / sizeof *bad_sizes; ++i) {
    options.known.struct_size = bad_sizes[i];
    CHECK_REFUSED(ringfold_context_from_store(&one_store, rank, size, &options.known, &context),
                  "struct_size");
  }
  options.known.struct_size = sizeof options;
  CHECK_FAILS(ringfold_context_from_store(&one_store, rank, size, &options.known, &context),
              RINGFOLD_ERROR_UNSUPPORTED, "lacks");
  options.later = 0;
  one_store.struct_size = 8;
  CHECK_REFUSED(ringfold_context_from_store(&one_store, rank, size, &options.known, &context),
                "ringfold_store");
  one_store = shared_store();
  CHECK_OK(ringfold_context_from_store(&one_store, rank, size, &options.known, &context));
  ringfold_comm world = world_of(context);

  struct {
    ringfold_call_options known;
    uint64_t later;
  } call = {{sizeof call, NULL, RINGFOLD_NO_TIMEOUT, 1, 0, NULL}, 0};
  CHECK_OK(sum(world, NULL, 0, &call.known, NULL));
  call.later = 1;
  CHECK_FAILS(sum(world, NULL, 0, &call.known, NULL), RINGFOLD_ERROR_UNSUPPORTED, "lacks");

  struct {
    ringfold_statistics known;
    uint64_t later;
  } totals = {{sizeof totals, 0, 0, 0}, 77};
  CHECK_OK(ringfold_comm_statistics(world, &totals.known));
  CHECK(totals.known.struct_size == sizeof totals && totals.known.calls == 1 && totals.later == 77);
  totals.known.struct_size = 8;
  CHECK_REFUSED(ringfold_comm_statistics(world, &totals.known), "struct_size");
  check_and_leave(world, rank, size);
}

/* A call that only one rank's adapter refuses still keeps its place in the order. */
static void refusal_order(int rank, int size) {
  ringfold_comm world = join(rank, size);
  int32_t data[1] = {1};
  const ringfold_call_options unset = {0};
  if (rank == 0) CHECK_REFUSED(sum(world, data, 1, &unset, NULL), "struct_size");
  CHECK_FAILS(sum(world, data, 1, NULL, NULL), RINGFOLD_ERROR_MISMATCH, "refused");
  CHECK_OK(ringfold_comm_destroy(world));
}

static void skipped_call(int rank, int size) {
  ringfold_comm world = join(rank, size);
  int32_t data[1] = {1};
  CHECK_OK(ringfold_comm_skip(world));
  CHECK_OK(sum(world, data, 1, NULL, NULL));
  if (rank == 0) CHECK_OK(ringfold_comm_skip(world));
  CHECK_FAILS(sum(world, data, 1, NULL, NULL), RINGFOLD_ERROR_MISMATCH, "refused");
  CHECK_OK(ringfold_comm_destroy(world));
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*body)(int rank, int size);
    int size;
  } cases[] = {{"environment", environment, 3},
               {"unique_id", unique_id, 3},
               {"store", store, 3},
               {"requests", requests, 2},
               {"errors", errors, 2},
               {"handles", handles, 2},
               {"struct_sizes", struct_sizes, 2},
               {"refusal_order", refusal_order, 2},
               {"skipped_call", skipped_call, 2}};
  master_port = free_port();
  for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    run_ranks(cases[i].size, cases[i].body);
    return 0;
  }
  fprintf(stderr, "usage: %s CASE\n", argv[0]);
  return 2;
}
