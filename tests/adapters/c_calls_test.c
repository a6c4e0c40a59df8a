/* Every kind of call through the C ABI, on three ranks. The argument names the case to run. */

#include <stdio.h>
#include <string.h>

#include "c_ranks.h"

enum { kRanks = 3 };

#define HOLDS(data, ...) \
  (memcmp((data), (const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__})) == 0)

static const ringfold_type kInt = RINGFOLD_INT32;
static const size_t kCounts[kRanks] = {2, 0, 1};

static ringfold_context context;
static ringfold_comm world;

/* Null for blocking calls. */
static ringfold_request* request;

static ringfold_status finish(ringfold_status status) {
  if (status != RINGFOLD_OK || request == NULL) return status;
  CHECK(*request != NULL);
  status = ringfold_request_wait(*request);
  CHECK_OK(ringfold_request_destroy(*request));
  return status;
}
#define RUN(name, ...) CHECK_OK(finish(ringfold_##name(world, __VA_ARGS__, NULL, request)))

static void even_shares(int rank) {
  const int32_t in[] = {10 * rank, 10 * rank + 1, 10 * rank + 2};
  int32_t out[kRanks] = {0};
  RUN(reduce, in, rank == 1 ? out : NULL, 2, kInt, RINGFOLD_MAX, 1);
  CHECK(rank != 1 || HOLDS(out, 20, 21, 0));
  RUN(broadcast, rank == 1 ? in : NULL, out, 3, kInt, 1);
  CHECK(HOLDS(out, 10, 11, 12));
  RUN(reduce_scatter, in, out, 1, kInt, RINGFOLD_SUM);
  CHECK(HOLDS(out, 30 + 3 * rank, 11));
  RUN(all_gather, in, out, 1, kInt);
  CHECK(HOLDS(out, 0, 10, 20));
  RUN(gather, in + 1, rank == 2 ? out : NULL, 1, kInt, 2);
  CHECK(rank != 2 || HOLDS(out, 1, 11, 21));
  RUN(scatter, rank == 2 ? in : NULL, out, 1, kInt, 2);
  CHECK(out[0] == 20 + rank);
  RUN(all_to_all, in, out, sizeof *in, RINGFOLD_OPAQUE);
  CHECK(HOLDS(out, rank, 10 + rank, 20 + rank));
  CHECK_OK(finish(ringfold_barrier(world, NULL, request)));
}

static void uneven_shares(int rank) {
  const int32_t in[] = {10 * rank, 10 * rank + 1, 10 * rank + 2};
  const size_t own = kCounts[rank];
  const size_t* at_root = rank == 1 ? kCounts : NULL;
  int32_t out[2 * kRanks] = {0};
  RUN(reduce_scatter_v, in, out, kCounts, kInt, RINGFOLD_SUM);
  CHECK(rank == 0 ? HOLDS(out, 30, 33, 0) : HOLDS(out, rank == 2 ? 36 : 0, 0));
  RUN(all_gather_v, in, out, kCounts, kInt);
  CHECK(HOLDS(out, 0, 1, 20));
  RUN(gather_v, in + 1, out, own, at_root, kInt, 1);
  CHECK(rank != 1 || HOLDS(out, 1, 2, 21));
  RUN(scatter_v, in, out, own, at_root, kInt, 1);
  CHECK(rank == 0 ? HOLDS(out, 10, 11) : out[0] == (rank == 2 ? 12 : 1));
  const size_t from_each[] = {own, own, own};
  RUN(all_to_all_v, in, out, kCounts, from_each, kInt);
  CHECK(rank != 0 || HOLDS(out, 0, 1, 10, 11, 20, 21));
  CHECK(rank != 2 || HOLDS(out, 2, 12, 22));
}

static void blocking(int rank) {
  even_shares(rank);
  uneven_shares(rank);
}

static void started(int rank) {
  static ringfold_request slot;
  request = &slot;
  blocking(rank);
}

static void reductions(int rank) {
  unsigned char flags[] = {rank == 1 ? 7 : 0, 0};
  RUN(all_reduce, flags, flags, 2, RINGFOLD_BOOL, RINGFOLD_SUM);
  CHECK(flags[0] == 1 && flags[1] == 0);

  ringfold_call_options options = RINGFOLD_CALL_OPTIONS_INIT;
  if (rank != 1) options.factor = rank;
  float value = 1.5F;
  CHECK_OK(ringfold_all_reduce(world, &value, &value, 1, RINGFOLD_FLOAT32,
                               RINGFOLD_PREMULTIPLIED_SUM, &options, NULL));
  CHECK(value == 4.5F);
  RUN(all_reduce, &value, &value, 1, RINGFOLD_FLOAT32, RINGFOLD_PREMULTIPLIED_SUM);
  CHECK(value == 13.5F);
}

static void messages(int rank) {
  const int next = (rank + 1) % kRanks;
  const int before = (rank + kRanks - 1) % kRanks;
  const int32_t in[] = {rank, 7};
  int32_t out[4] = {0};
  ringfold_request requests[3] = {NULL};
  ringfold_report report = RINGFOLD_REPORT_INIT;
  CHECK_OK(ringfold_receive(world, out, 4, kInt, RINGFOLD_ANY_SOURCE, RINGFOLD_ANY_TAG, NULL, NULL,
                            &requests[0]));
  CHECK_OK(ringfold_send(world, in, 2, kInt, next, 5 + rank, NULL, &requests[2]));
  CHECK_OK(ringfold_request_wait_all(requests, 3));
  CHECK_OK(ringfold_request_report(requests[0], &report));
  CHECK(HOLDS(out, before, 7, 0) && report.source == before && report.tag == 5 + before &&
        report.count == 2);
  CHECK_OK(ringfold_request_report(requests[2], &report));
  CHECK(report.sent_bytes == sizeof in && report.transport[0] != '\0');
  for (int i = 0; i < 3; ++i) CHECK_OK(ringfold_request_destroy(requests[i]));
  CHECK_REFUSED(ringfold_request_wait_all(requests, 3), "request is destroyed");

  if (rank == 0) CHECK_OK(ringfold_send(world, in, 2, kInt, 1, 9, NULL, NULL));
  if (rank != 1) return;
  ringfold_report unset = {0};
  CHECK_REFUSED(ringfold_receive(world, out, 4, kInt, 0, 9, &unset, NULL, NULL), "ringfold_report");
  CHECK_REFUSED(ringfold_receive(world, out, 4, kInt, 0, 9, &report, NULL, requests), "`report`");
  CHECK_OK(ringfold_receive(world, out, 4, kInt, 0, 9, &report, NULL, NULL));
  CHECK(report.source == 0 && report.tag == 9 && report.count == 2);
}

static void groups(int rank) {
  ringfold_comm part = world;
  CHECK_OK(ringfold_comm_split(world, rank == 1 ? RINGFOLD_NO_COLOR : 4, -rank, &part));
  CHECK((part == NULL) == (rank == 1));
  if (part == NULL) return;
  ringfold_comm copy = NULL;
  CHECK_OK(ringfold_comm_duplicate(part, &copy));
  CHECK_OK(ringfold_comm_destroy(part));
  CHECK_REFUSED(ringfold_barrier(part, NULL, NULL), "communicator is destroyed");
  const int32_t own = rank;
  int32_t out[2] = {0};
  CHECK_OK(ringfold_all_gather(copy, &own, out, 1, kInt, NULL, NULL));
  CHECK(HOLDS(out, 2, 0));
  CHECK_OK(ringfold_comm_destroy(copy));

  const int ends[] = {0, 2};
  CHECK_REFUSED(ringfold_comm_subgroup(world, NULL, 2, NULL, &part), "`ranks`");
  CHECK_OK(ringfold_comm_subgroup(world, ends, 2, NULL, &part));
  CHECK_OK(ringfold_all_gather(part, &own, out, 1, kInt, NULL, NULL));
  CHECK(HOLDS(out, 0, 2));
  CHECK_OK(ringfold_comm_destroy(part));
}

static void shrinking(int rank) {
  ringfold_comm copy = NULL;
  CHECK_OK(ringfold_comm_duplicate(world, &copy));
  const int middle = 1;
  ringfold_shrink_options options = RINGFOLD_SHRINK_OPTIONS_INIT;
  options.exclude_count = 1;
  ringfold_comm rest = world;
  CHECK_REFUSED(ringfold_comm_shrink(copy, &options, &rest), "`exclude`");
  CHECK(rest == NULL);
  options.exclude = &middle;
  if (rank == middle) {
    CHECK(ringfold_comm_shrink(copy, NULL, &rest) == RINGFOLD_ERROR_ABORTED);
    CHECK(ringfold_last_error_culprit() == middle);
  } else {
    const int* ranks = NULL;
    CHECK_OK(ringfold_comm_shrink(copy, &options, &rest));
    CHECK_OK(ringfold_comm_world_ranks(rest, &ranks));
    CHECK(ranks[0] == 0 && ranks[1] == 2);
    CHECK_OK(ringfold_barrier(rest, NULL, NULL));
  }
  CHECK_OK(ringfold_comm_destroy(rest));
  CHECK_OK(ringfold_comm_destroy(copy));
}

static void recorder(int rank) {
  (void)rank;
  CHECK_OK(ringfold_barrier(world, NULL, NULL));
  char text[256];
  size_t size = 0;
  CHECK_OK(ringfold_context_recent_calls(context, NULL, 0, &size));
  CHECK(size < sizeof text);
  CHECK_OK(ringfold_context_recent_calls(context, text, size, &size));
  CHECK(strlen(text) + 1 == size && strstr(text, "call 1: barrier") != NULL);
  CHECK_OK(ringfold_context_recent_calls(context, text, 6, &size));
  CHECK(strcmp(text, "group") == 0);
}

static void memory(int rank) {
  enum { kCount = 1 << 18 };
  void* data = &rank;
  CHECK(ringfold_allocate(context, 0, &data) == RINGFOLD_OK && data == NULL);
  CHECK_OK(ringfold_free(data));
  CHECK_OK(ringfold_allocate(context, kCount * sizeof(int32_t), &data));
  int32_t* values = data;
  values[kCount - 1] = rank;
  RUN(all_reduce, data, data, kCount, kInt, RINGFOLD_SUM);
  CHECK(values[0] == 0 && values[kCount - 1] == 3);
  CHECK_REFUSED(ringfold_free(values + 1), "`data`");
  CHECK_OK(ringfold_free(data));
  CHECK_REFUSED(ringfold_free(data), "`data`");
}

static void refuse(ringfold_comm comm, int way) {
  const size_t huge[] = {SIZE_MAX, 1, 1};
  int32_t data[kRanks] = {0};
  switch (way) {
    case 0:
      CHECK_REFUSED(ringfold_all_gather(comm, data, data, SIZE_MAX / 2, kInt, NULL, NULL),
                    "`count`");
      break;
    case 1:
      CHECK_REFUSED(ringfold_all_gather_v(comm, data, data, NULL, kInt, NULL, NULL),
                    "`counts` is null");
      break;
    case 2:
      CHECK_REFUSED(ringfold_all_to_all_v(comm, data, data, kCounts, huge, kInt, NULL, NULL),
                    "`output_counts`");
      break;
    case 3: CHECK_REFUSED(ringfold_comm_duplicate(comm, NULL), "`copy`"); break;
    default:
      CHECK_REFUSED(ringfold_broadcast(comm, data, data, 1, kInt, kRanks, NULL, NULL), "root");
  }
}

/* Each refusal takes one place in the order, whether the adapter or the library makes it. */
static void refusals(int rank) {
  enum { kWays = 5 };
  for (int way = 0; way < kWays; ++way) {
    refuse(world, (way + rank) % kWays);
    CHECK_OK(ringfold_barrier(world, NULL, NULL));
  }
  ringfold_comm copy = NULL;
  CHECK_OK(ringfold_comm_duplicate(world, &copy));
  if (rank == 0) refuse(copy, 0);
  CHECK(ringfold_barrier(copy, NULL, NULL) == RINGFOLD_ERROR_MISMATCH);
  CHECK_OK(ringfold_comm_destroy(copy));
}

static void hosts(int rank) {
  const ringfold_options loopback = on_loopback();
  ringfold_unique_id id = {{0}};
  if (rank == 0) CHECK_OK(ringfold_unique_id_create(&loopback, &id));
  RUN(broadcast, &id, &id, sizeof id, RINGFOLD_OPAQUE, 0);

  ringfold_options options = loopback;
  options.host_id = rank == 0 ? "left" : "right";
  ringfold_context apart = NULL;
  ringfold_comm comm = NULL;
  ringfold_request barrier = NULL;
  ringfold_report report = RINGFOLD_REPORT_INIT;
  CHECK_OK(ringfold_context_from_unique_id(&id, rank, kRanks, &options, &apart));
  CHECK_OK(ringfold_context_world(apart, &comm));
  CHECK_OK(ringfold_barrier(comm, NULL, &barrier));
  CHECK_OK(ringfold_request_report(barrier, &report));
  CHECK(strcmp(report.transport, rank == 0 ? "tcp" : "shm+tcp") == 0);
  CHECK_OK(ringfold_request_destroy(barrier));
  CHECK_OK(ringfold_comm_destroy(comm));
  CHECK_OK(ringfold_context_destroy(apart));
}

static void (*chosen)(int rank);

static void rank_main(int rank, int size) {
  const ringfold_store store = shared_store();
  const ringfold_options options = on_loopback();
  CHECK_OK(ringfold_context_from_store(&store, rank, size, &options, &context));
  CHECK_OK(ringfold_context_world(context, &world));
  chosen(rank);
  meet(size);
  CHECK_OK(ringfold_comm_destroy(world));
  CHECK_OK(ringfold_context_destroy(context));
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*body)(int rank);
  } cases[] = {{"blocking", blocking}, {"started", started}, {"reductions", reductions},
               {"messages", messages}, {"groups", groups},   {"memory", memory},
               {"refusals", refusals}, {"hosts", hosts},     {"shrinking", shrinking},
               {"recorder", recorder}};
  for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    chosen = cases[i].body;
    run_ranks(kRanks, rank_main);
    return 0;
  }
  fprintf(stderr, "usage: %s CASE\n", argv[0]);
  return 2;
}
