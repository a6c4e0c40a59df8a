/* The C ABI. Each function has a namesake in the C++ API, whose headers state the contracts in
 * full.
 *
 * Every function that can fail returns a status and leaves its message for ringfold_last_error().
 * A handle that was destroyed is refused, not dereferenced; destroying one while another thread is
 * using it is the caller's error. An option struct starts with its own size, so that programs built
 * against any version work with every later one: start from its _INIT macro. A null pointer to one
 * means the defaults, and so does zero in any field that a later version adds. */
#ifndef RINGFOLD_RINGFOLD_H
#define RINGFOLD_RINGFOLD_H

#include <stddef.h>
#include <stdint.h>

#include "ringfold/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t ringfold_status;
enum {
  RINGFOLD_OK = 0,
  RINGFOLD_ERROR_INVALID_ARGUMENT = 1,
  RINGFOLD_ERROR_INVALID_SETTING = 2,
  RINGFOLD_ERROR_UNSUPPORTED = 3,
  RINGFOLD_ERROR_MISMATCH = 4,
  RINGFOLD_ERROR_TIMEOUT = 5,
  RINGFOLD_ERROR_PEER_FAILED = 6,
  RINGFOLD_ERROR_ABORTED = 7,
  RINGFOLD_ERROR_SYSTEM = 8,
  RINGFOLD_ERROR_OUT_OF_MEMORY = 9,
  RINGFOLD_ERROR_INTERNAL = 10
};

typedef int32_t ringfold_type;
enum {
  RINGFOLD_INT8 = 0,
  RINGFOLD_UINT8 = 1,
  RINGFOLD_INT16 = 2,
  RINGFOLD_UINT16 = 3,
  RINGFOLD_INT32 = 4,
  RINGFOLD_UINT32 = 5,
  RINGFOLD_INT64 = 6,
  RINGFOLD_UINT64 = 7,
  RINGFOLD_FLOAT16 = 8,
  RINGFOLD_BFLOAT16 = 9,
  RINGFOLD_FLOAT32 = 10,
  RINGFOLD_FLOAT64 = 11,
  RINGFOLD_BOOL = 12,
  RINGFOLD_OPAQUE = 13 /* Bytes, for the calls that only copy. */
};

typedef int32_t ringfold_op;
enum {
  RINGFOLD_SUM = 0,
  RINGFOLD_PRODUCT = 1,
  RINGFOLD_MIN = 2,
  RINGFOLD_MAX = 3,
  RINGFOLD_AVERAGE = 4,
  RINGFOLD_BIT_AND = 5,
  RINGFOLD_BIT_OR = 6,
  RINGFOLD_BIT_XOR = 7,
  RINGFOLD_TRUNCATED_AVERAGE = 8,
  RINGFOLD_PREMULTIPLIED_SUM = 9 /* Its factor is in ringfold_call_options. */
};

typedef struct ringfold_context_* ringfold_context;
typedef struct ringfold_comm_* ringfold_comm;
typedef struct ringfold_request_* ringfold_request;

#define RINGFOLD_NO_TIMEOUT INT64_MAX

enum { RINGFOLD_ANY_SOURCE = -1, RINGFOLD_ANY_TAG = -1, RINGFOLD_NO_COLOR = -1 };
enum { RINGFOLD_CURRENT_DEVICE = -1 };

enum { RINGFOLD_DEFAULT = 0, RINGFOLD_ON = 1, RINGFOLD_OFF = 2 };

/* A field left null or zero takes its RINGFOLD_* environment variable, or else the default. */
typedef struct ringfold_options {
  size_t struct_size;
  const char* transport;
  const char* algorithm;
  const char* interface_name;
  const char* single_copy;
  int64_t timeout_ms;
  int64_t reproducible; /* RINGFOLD_DEFAULT, RINGFOLD_ON or RINGFOLD_OFF */
  const char* host_id;
  int64_t link_timeout_ms;
  const char* token;
  const char* trace;
} ringfold_options;
#define RINGFOLD_OPTIONS_INIT \
  { sizeof(ringfold_options), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }

typedef struct ringfold_shrink_options {
  size_t struct_size;
  const int* exclude;
  size_t exclude_count;
  int64_t timeout_ms;     /* Zero takes the context's setting. */
  int64_t allow_minority; /* Any value but 0 allows it. */
} ringfold_shrink_options;
#define RINGFOLD_SHRINK_OPTIONS_INIT \
  { sizeof(ringfold_shrink_options), 0, 0, 0, 0 }

/* An algorithm or timeout left null or zero takes the context's setting. */
typedef struct ringfold_call_options {
  size_t struct_size;
  const char* algorithm;
  int64_t timeout_ms;
  double factor; /* This rank's, for RINGFOLD_PREMULTIPLIED_SUM. */
  /* Any value but 0 makes it a device call on `stream`, which is a cudaStream_t. */
  int64_t on_device;
  void* stream;
} ringfold_call_options;
#define RINGFOLD_CALL_OPTIONS_INIT \
  { sizeof(ringfold_call_options), 0, 0, 1, 0, 0 }

/* One send or receive of an exchange. A send's data is only read. This struct will not grow. */
typedef struct ringfold_message {
  void* data;
  size_t count;
  ringfold_type type;
  int peer;
  int tag;
} ringfold_message;

/* What one rank did in one call. The strings are static. */
typedef struct ringfold_report {
  size_t struct_size;
  const char* algorithm;
  const char* transport;
  uint64_t sent_bytes;
  uint64_t bound_bytes;
  /* After a receive: who sent the message, its tag, and how many elements it had. */
  int source;
  int tag;
  size_t count;
} ringfold_report;
#define RINGFOLD_REPORT_INIT \
  { sizeof(ringfold_report), 0, 0, 0, 0, -1, -1, 0 }

typedef struct ringfold_statistics {
  size_t struct_size;
  uint64_t calls;
  uint64_t sent_bytes;
  uint64_t bound_bytes;
} ringfold_statistics;
#define RINGFOLD_STATISTICS_INIT \
  { sizeof(ringfold_statistics), 0, 0, 0 }

typedef struct ringfold_unique_id {
  unsigned char bytes[128];
} ringfold_unique_id;

/* A key-value store that all ranks of one job can reach. Keys end in a null character. Both
 * functions return 0, or any other value if the store has failed. They are called only during
 * ringfold_context_from_store(), on its thread. */
typedef struct ringfold_store {
  size_t struct_size;
  void* user;
  int (*set)(void* user, const char* key, const void* value, size_t size);
  /* Without waiting: sets *size to the value's size, or to -1 if the key is not set, and copies the
   * value if it fits in `capacity`. If it did not fit, the call is repeated with enough room. */
  int (*get)(void* user, const char* key, void* value, size_t capacity, int64_t* size);
} ringfold_store;
#define RINGFOLD_STORE_INIT \
  { sizeof(ringfold_store), 0, 0, 0 }

/* These strings are static. */
RINGFOLD_API const char* ringfold_version(void);
RINGFOLD_API const char* ringfold_status_name(ringfold_status status);

/* The message of this thread's last failed call, valid until its next; "" if there was none. */
RINGFOLD_API const char* ringfold_last_error(void);
/* The world rank that it blames, or -1. */
RINGFOLD_API int ringfold_last_error_culprit(void);

RINGFOLD_API ringfold_status ringfold_unique_id_create(const ringfold_options* options,
                                                       ringfold_unique_id* id);

RINGFOLD_API ringfold_status ringfold_context_from_environment(const ringfold_options* options,
                                                               ringfold_context* context);
RINGFOLD_API ringfold_status ringfold_context_from_unique_id(const ringfold_unique_id* id, int rank,
                                                             int size,
                                                             const ringfold_options* options,
                                                             ringfold_context* context);
RINGFOLD_API ringfold_status ringfold_context_from_store(const ringfold_store* store, int rank,
                                                         int size, const ringfold_options* options,
                                                         ringfold_context* context);
/* From what MPI_Comm_c2f() gives. C programs call ringfold_context_from_mpi() of ringfold/mpi.h. */
RINGFOLD_API ringfold_status ringfold_context_from_mpi_handle(int fortran_communicator,
                                                              const ringfold_options* options,
                                                              ringfold_context* context);
/* Each call gives a handle of its own, to be destroyed. It may outlive the context's handle. */
RINGFOLD_API ringfold_status ringfold_context_world(ringfold_context context, ringfold_comm* comm);
/* The flight recorder's lines, each ending in a newline. Sets *size to the bytes that they need
 * with a null character, and copies as much as fits in `capacity`, ending it with one. */
RINGFOLD_API ringfold_status ringfold_context_recent_calls(ringfold_context context, char* text,
                                                           size_t capacity, size_t* size);
/* All destroy functions accept null. */
RINGFOLD_API ringfold_status ringfold_context_destroy(ringfold_context context);

/* Memory that the other ranks of this host can read where it lies; null if `bytes` is 0. It may
 * outlive the context's handle. ringfold_free() accepts null. */
RINGFOLD_API ringfold_status ringfold_allocate(ringfold_context context, size_t bytes, void** data);
RINGFOLD_API ringfold_status ringfold_free(void* data);

RINGFOLD_API ringfold_status ringfold_comm_rank(ringfold_comm comm, int* rank);
RINGFOLD_API ringfold_status ringfold_comm_size(ringfold_comm comm, int* size);
/* One number for each rank of the group, valid until the handle is destroyed. */
RINGFOLD_API ringfold_status ringfold_comm_world_ranks(ringfold_comm comm, const int** ranks);
RINGFOLD_API ringfold_status ringfold_comm_statistics(ringfold_comm comm,
                                                      ringfold_statistics* statistics);
/* Both are collective. RINGFOLD_NO_COLOR gives a null handle. */
RINGFOLD_API ringfold_status ringfold_comm_split(ringfold_comm comm, int color, int key,
                                                 ringfold_comm* part);
RINGFOLD_API ringfold_status ringfold_comm_duplicate(ringfold_comm comm, ringfold_comm* copy);
/* Only the `count` listed ranks call it. The name may be null. */
RINGFOLD_API ringfold_status ringfold_comm_subgroup(ringfold_comm comm, const int* ranks,
                                                    size_t count, const char* name,
                                                    ringfold_comm* part);
/* Collective among the ranks that are left. The old handle must still be destroyed. */
RINGFOLD_API ringfold_status ringfold_comm_shrink(ringfold_comm comm,
                                                  const ringfold_shrink_options* options,
                                                  ringfold_comm* survivors);
/* Collective; needed before any device call. */
RINGFOLD_API ringfold_status ringfold_comm_prepare_device(ringfold_comm comm, int device);
/* Returns the error that has ended the group, if there is one. */
RINGFOLD_API ringfold_status ringfold_comm_check(ringfold_comm comm);
/* For a binding that refuses a collective itself: takes that call's place in the order. */
RINGFOLD_API ringfold_status ringfold_comm_skip(ringfold_comm comm);
/* `reason` may be null. */
RINGFOLD_API ringfold_status ringfold_comm_abort(ringfold_comm comm, const char* reason);
RINGFOLD_API ringfold_status ringfold_comm_destroy(ringfold_comm comm);

/* A call blocks if `request` is null. Otherwise it starts, and stores a request there. */
RINGFOLD_API ringfold_status ringfold_all_reduce(ringfold_comm comm, const void* input,
                                                 void* output, size_t count, ringfold_type type,
                                                 ringfold_op op,
                                                 const ringfold_call_options* options,
                                                 ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_reduce(ringfold_comm comm, const void* input, void* output,
                                             size_t count, ringfold_type type, ringfold_op op,
                                             int root, const ringfold_call_options* options,
                                             ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_broadcast(ringfold_comm comm, const void* input, void* output,
                                                size_t count, ringfold_type type, int root,
                                                const ringfold_call_options* options,
                                                ringfold_request* request);

/* In these, `count` is the elements in one rank's share. */
RINGFOLD_API ringfold_status ringfold_reduce_scatter(ringfold_comm comm, const void* input,
                                                     void* output, size_t count, ringfold_type type,
                                                     ringfold_op op,
                                                     const ringfold_call_options* options,
                                                     ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_all_gather(ringfold_comm comm, const void* input,
                                                 void* output, size_t count, ringfold_type type,
                                                 const ringfold_call_options* options,
                                                 ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_gather(ringfold_comm comm, const void* input, void* output,
                                             size_t count, ringfold_type type, int root,
                                             const ringfold_call_options* options,
                                             ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_scatter(ringfold_comm comm, const void* input, void* output,
                                              size_t count, ringfold_type type, int root,
                                              const ringfold_call_options* options,
                                              ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_all_to_all(ringfold_comm comm, const void* input,
                                                 void* output, size_t count, ringfold_type type,
                                                 const ringfold_call_options* options,
                                                 ringfold_request* request);

/* Counts have an entry for each rank, and need not outlive the function. Where only the root needs
 * them, others may pass null, and `count` is the elements in this rank's share. */
RINGFOLD_API ringfold_status ringfold_reduce_scatter_v(ringfold_comm comm, const void* input,
                                                       void* output, const size_t* counts,
                                                       ringfold_type type, ringfold_op op,
                                                       const ringfold_call_options* options,
                                                       ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_all_gather_v(ringfold_comm comm, const void* input,
                                                   void* output, const size_t* counts,
                                                   ringfold_type type,
                                                   const ringfold_call_options* options,
                                                   ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_gather_v(ringfold_comm comm, const void* input, void* output,
                                               size_t count, const size_t* counts,
                                               ringfold_type type, int root,
                                               const ringfold_call_options* options,
                                               ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_scatter_v(ringfold_comm comm, const void* input, void* output,
                                                size_t count, const size_t* counts,
                                                ringfold_type type, int root,
                                                const ringfold_call_options* options,
                                                ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_all_to_all_v(ringfold_comm comm, const void* input,
                                                   void* output, const size_t* input_counts,
                                                   const size_t* output_counts, ringfold_type type,
                                                   const ringfold_call_options* options,
                                                   ringfold_request* request);

RINGFOLD_API ringfold_status ringfold_barrier(ringfold_comm comm,
                                              const ringfold_call_options* options,
                                              ringfold_request* request);

RINGFOLD_API ringfold_status ringfold_send(ringfold_comm comm, const void* data, size_t count,
                                           ringfold_type type, int destination, int tag,
                                           const ringfold_call_options* options,
                                           ringfold_request* request);
/* `report` may be null, and must be with a request: see ringfold_request_report(). */
RINGFOLD_API ringfold_status ringfold_receive(ringfold_comm comm, void* data, size_t count,
                                              ringfold_type type, int source, int tag,
                                              ringfold_report* report,
                                              const ringfold_call_options* options,
                                              ringfold_request* request);
RINGFOLD_API ringfold_status ringfold_exchange(ringfold_comm comm, const ringfold_message* sends,
                                               size_t send_count, const ringfold_message* receives,
                                               size_t receive_count,
                                               const ringfold_call_options* options);

/* All three return the call's status once it has finished, however often they are called. */
RINGFOLD_API ringfold_status ringfold_request_test(ringfold_request request, int* finished);
RINGFOLD_API ringfold_status ringfold_request_wait(ringfold_request request);
RINGFOLD_API ringfold_status ringfold_request_wait_for(ringfold_request request,
                                                       int64_t milliseconds, int* finished);
/* Waits, then describes the call if it succeeded. */
RINGFOLD_API ringfold_status ringfold_request_report(ringfold_request request,
                                                     ringfold_report* report);
/* Waits for all that are not null, then returns the first error, if any. Destroys none. */
RINGFOLD_API ringfold_status ringfold_request_wait_all(const ringfold_request* requests,
                                                       size_t count);
/* Safe on an unfinished call: waits for a collective, withdraws a receive, and copies a send. */
RINGFOLD_API ringfold_status ringfold_request_destroy(ringfold_request request);

#ifdef __cplusplus
}
#endif

#endif
