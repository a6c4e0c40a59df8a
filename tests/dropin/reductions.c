// Every predefined operation on every type that MPI allows it on, in all four reductions.
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "scenario.h"

// The standard's groups of datatypes.
enum Kind {
  kSigned = 1,
  kUnsigned = 2,
  kFortranInteger = 4,
  kReal = 8,
  kComplex = 16,
  kLogical = 32,
  kByte = 64,
  kCInteger = kSigned | kUnsigned,
  kInteger = kCInteger | kFortranInteger,
};

typedef struct {
  MPI_Datatype handle;
  const char* name;
  enum Kind kind;
} Type;

typedef struct {
  MPI_Op handle;
  const char* name;
  int kinds;
} Operation;

typedef struct {
  Type type;
  Operation op;
  size_t bytes;
  int taken;
} Trial;

enum { kUntouched = 0x5a };

// Integers use all their bits, so sums and products wrap. A quarter of them are false.
static uint64_t integer_input(const Trial* trial, int rank, size_t index) {
  const uint64_t bits = noise(rank, index);
  if (trial->type.kind == kLogical) return bits & 1;
  if (bits % 4 == 0) return 0;
  const int spare = 64 - 8 * (int)trial->bytes;
  return trial->type.kind == kUnsigned ? bits >> spare : (uint64_t)((int64_t)bits >> spare);
}

static uint64_t combine_integers(const Trial* trial, uint64_t a, uint64_t b) {
  MPI_Op op = trial->op.handle;
  const int less = trial->type.kind == kUnsigned ? a < b : (int64_t)a < (int64_t)b;
  if (op == MPI_SUM) return a + b;
  if (op == MPI_PROD) return a * b;
  if (op == MPI_MIN) return less ? a : b;
  if (op == MPI_MAX) return less ? b : a;
  if (op == MPI_BAND) return a & b;
  if (op == MPI_BOR) return a | b;
  if (op == MPI_BXOR) return a ^ b;
  if (op == MPI_LAND) return a && b;
  if (op == MPI_LOR) return a || b;
  return !a != !b;
}

// Halves that are small and not 0, so that every order of operations gives the same result.
static double complex floating_input(const Trial* trial, int rank, size_t index) {
  const uint64_t bits = noise(rank, index);
  const double imaginary = trial->type.kind == kComplex ? (double)(bits / 8 % 8) - 3.5 : 0;
  return (double)(bits % 8) - 3.5 + imaginary * I;
}

static double complex combine_floating(const Trial* trial, double complex a, double complex b) {
  MPI_Op op = trial->op.handle;
  if (op == MPI_SUM) return a + b;
  if (op == MPI_PROD) return a * b;
  return (creal(a) < creal(b)) == (op == MPI_MIN) ? a : b;
}

static void store_real(void* to, size_t bytes, double value) {
  if (bytes == sizeof(float)) *(float*)to = (float)value;
  if (bytes == sizeof(double)) *(double*)to = value;
  if (bytes > sizeof(double)) *(long double*)to = value;
}

static double load_real(const void* from, size_t bytes) {
  if (bytes == sizeof(float)) return *(const float*)from;
  return bytes == sizeof(double) ? *(const double*)from : (double)*(const long double*)from;
}

static int is_floating(const Trial* trial) { return (trial->type.kind & (kReal | kComplex)) != 0; }

static size_t bytes_of_real(const Trial* trial) {
  return trial->type.kind == kComplex ? trial->bytes / 2 : trial->bytes;
}

static void write_input(const Trial* trial, char* to, size_t index) {
  if (!is_floating(trial)) {
    const uint64_t value = integer_input(trial, world_rank, index);
    memcpy(to, &value, trial->bytes);
    return;
  }
  const double complex value = floating_input(trial, world_rank, index);
  const size_t part = bytes_of_real(trial);
  store_real(to, part, creal(value));
  if (part != trial->bytes) store_real(to + part, part, cimag(value));
}

static int is_result(const Trial* trial, const char* found, size_t index) {
  if (!is_floating(trial)) {
    uint64_t value = integer_input(trial, 0, index);
    for (int rank = 1; rank < world_size; ++rank) {
      value = combine_integers(trial, value, integer_input(trial, rank, index));
    }
    return memcmp(found, &value, trial->bytes) == 0;
  }
  double complex value = floating_input(trial, 0, index);
  for (int rank = 1; rank < world_size; ++rank) {
    value = combine_floating(trial, value, floating_input(trial, rank, index));
  }
  const size_t part = bytes_of_real(trial);
  return load_real(found, part) == creal(value) &&
         (part == trial->bytes || load_real(found + part, part) == cimag(value));
}

enum Collective { kAllreduce, kReduce, kReduceScatterBlock, kReduceScatter };

// Of uneven shares, the second is empty.
static int share_of(enum Collective collective, int count, int rank) {
  if (collective == kReduceScatterBlock) return count;
  return rank == 1 ? 0 : count + rank;
}

static void reduce(const Trial* trial, enum Collective collective, const void* send, void* receive,
                   int count, int root) {
  MPI_Datatype type = trial->type.handle;
  MPI_Op op = trial->op.handle;
  MPI_Comm world = MPI_COMM_WORLD;
  const int taken = trial->taken;

#define REDUCE(suffix, Count)                                                               \
  do {                                                                                      \
    Count shares[world_size];                                                               \
    for (int rank = 0; rank < world_size; ++rank)                                           \
      shares[rank] = share_of(collective, count, rank);                                     \
    if (collective == kAllreduce) {                                                         \
      CALL(taken, MPI_Allreduce##suffix, send, receive, count, type, op, world);            \
    } else if (collective == kReduce) {                                                     \
      CALL(taken, MPI_Reduce##suffix, send, receive, count, type, op, root, world);         \
    } else if (collective == kReduceScatterBlock) {                                         \
      CALL(taken, MPI_Reduce_scatter_block##suffix, send, receive, count, type, op, world); \
    } else {                                                                                \
      CALL(taken, MPI_Reduce_scatter##suffix, send, receive, shares, type, op, world);      \
    }                                                                                       \
  } while (0)

#if MPI_VERSION >= 4
  // The two forms may meet in one call.
  if (world_rank == 1) {
    REDUCE(_c, MPI_Count);
    return;
  }
#endif
  REDUCE(, int);
}

static void try_call(const Trial* trial, enum Collective collective, int count, int in_place) {
  describe("%s of %d %s in collective %d, in place %d", trial->op.name, count, trial->type.name,
           collective, in_place);
  // MPICH 4.0 itself crashes in a large MPI_Reduce in place, unless the root is 0.
  const int root = trial->taken ? count % world_size : 0;
  size_t total = count;
  size_t before = 0;
  size_t own = count;
  if (collective == kReduce && world_rank != root) own = in_place = 0;
  if (collective >= kReduceScatterBlock) {
    total = 0;
    for (int rank = 0; rank < world_size; ++rank) {
      if (rank == world_rank) before = total;
      total += share_of(collective, count, rank);
    }
    own = share_of(collective, count, world_rank);
  }

  const size_t bytes = trial->bytes;
  char* input = zeroed(total * bytes);
  char* original = zeroed(total * bytes);
  char* output = zeroed((total + 1) * bytes);
  for (size_t index = 0; index < total; ++index) write_input(trial, input + index * bytes, index);
  memcpy(original, input, total * bytes);
  memset(output, kUntouched, (total + 1) * bytes);
  if (in_place) memcpy(output, input, total * bytes);

  const int has_output = collective != kReduce || world_rank == root;
  reduce(trial, collective, in_place ? MPI_IN_PLACE : input, has_output ? output : NULL, count,
         root);

  for (size_t index = 0; index < own; ++index) {
    CHECK(is_result(trial, output + index * bytes, before + index));
  }
  CHECK(output[(in_place ? total : own) * bytes] == kUntouched);
  CHECK(memcmp(input, original, total * bytes) == 0);
  free(input);
  free(original);
  free(output);
}

static void try_every_call(const Trial* trial, int count) {
  for (enum Collective collective = kAllreduce; collective <= kReduceScatter; ++collective) {
    try_call(trial, collective, count, 0);
    try_call(trial, collective, count, 1);
  }
}

static void try_pair(Type type, Operation op) {
  int bytes = 0;
  MPI_Type_size(type.handle, &bytes);
  Trial trial = {type, op, bytes};
  trial.taken = bytes_of_real(&trial) <= 8 && !(type.kind == kComplex && op.handle == MPI_PROD);
  try_every_call(&trial, 37);
  if (!trial.taken) return;
  try_every_call(&trial, 0);
  try_every_call(&trial, 1);
  // Several slices, and each of the ways in which the drop-in prepares an input.
  if ((op.handle == MPI_SUM && (type.handle == MPI_DOUBLE || type.handle == MPI_COMPLEX)) ||
      (op.handle == MPI_LXOR && type.handle == MPI_INT)) {
    try_every_call(&trial, 100001);
  }
}

// `whole` has the bits of 1, 2, 3 and 4.
__attribute__((unused)) static void sum_halves(MPI_Datatype type, const uint16_t* whole) {
  if (type == MPI_DATATYPE_NULL) return;
  CHECK(world_size <= 4);
  uint16_t value = whole[0];
  TAKEN(MPI_Allreduce, MPI_IN_PLACE, &value, 1, type, MPI_SUM, MPI_COMM_WORLD);
  CHECK(value == whole[world_size - 1]);
}

void reductions(void) {
  // clang-format off
#define AS(kind, handle) {handle, #handle, kind}
  const Type types[] = {
      AS(kSigned, MPI_SIGNED_CHAR), AS(kSigned, MPI_SHORT), AS(kSigned, MPI_INT),
      AS(kSigned, MPI_LONG), AS(kSigned, MPI_LONG_LONG), AS(kSigned, MPI_INT8_T),
      AS(kSigned, MPI_INT16_T), AS(kSigned, MPI_INT32_T), AS(kSigned, MPI_INT64_T),
      AS(kUnsigned, MPI_UNSIGNED_CHAR), AS(kUnsigned, MPI_UNSIGNED_SHORT),
      AS(kUnsigned, MPI_UNSIGNED), AS(kUnsigned, MPI_UNSIGNED_LONG),
      AS(kUnsigned, MPI_UNSIGNED_LONG_LONG), AS(kUnsigned, MPI_UINT8_T),
      AS(kUnsigned, MPI_UINT16_T), AS(kUnsigned, MPI_UINT32_T), AS(kUnsigned, MPI_UINT64_T),
      AS(kFortranInteger, MPI_INTEGER), AS(kFortranInteger, MPI_INTEGER1),
      AS(kFortranInteger, MPI_INTEGER2), AS(kFortranInteger, MPI_INTEGER4),
      AS(kFortranInteger, MPI_INTEGER8), AS(kFortranInteger, MPI_AINT),
      AS(kFortranInteger, MPI_OFFSET), AS(kFortranInteger, MPI_COUNT),
      AS(kReal, MPI_FLOAT), AS(kReal, MPI_DOUBLE), AS(kReal, MPI_LONG_DOUBLE), AS(kReal, MPI_REAL),
      AS(kReal, MPI_DOUBLE_PRECISION), AS(kReal, MPI_REAL4), AS(kReal, MPI_REAL8),
      AS(kComplex, MPI_C_FLOAT_COMPLEX), AS(kComplex, MPI_C_DOUBLE_COMPLEX),
      AS(kComplex, MPI_C_LONG_DOUBLE_COMPLEX), AS(kComplex, MPI_CXX_FLOAT_COMPLEX),
      AS(kComplex, MPI_CXX_DOUBLE_COMPLEX), AS(kComplex, MPI_COMPLEX),
      AS(kComplex, MPI_DOUBLE_COMPLEX), AS(kComplex, MPI_COMPLEX8), AS(kComplex, MPI_COMPLEX16),
      AS(kLogical, MPI_C_BOOL), AS(kLogical, MPI_CXX_BOOL), AS(kLogical, MPI_LOGICAL),
      AS(kByte, MPI_BYTE)};
  const Operation operations[] = {
      AS(kInteger | kReal | kComplex, MPI_SUM), AS(kInteger | kReal | kComplex, MPI_PROD),
      AS(kInteger | kReal, MPI_MIN), AS(kInteger | kReal, MPI_MAX),
      AS(kCInteger | kLogical, MPI_LAND), AS(kCInteger | kLogical, MPI_LOR),
      AS(kCInteger | kLogical, MPI_LXOR), AS(kInteger | kByte, MPI_BAND),
      AS(kInteger | kByte, MPI_BOR), AS(kInteger | kByte, MPI_BXOR)};
  // clang-format on

  for (int type = 0; type < LENGTH(types); ++type) {
    for (int op = 0; op < LENGTH(operations); ++op) {
      if ((operations[op].kinds & types[type].kind) != 0) try_pair(types[type], operations[op]);
    }
  }

  describe("summing 16-bit floating-point numbers");
#ifdef MPIX_C_FLOAT16
  sum_halves(MPIX_C_FLOAT16, (const uint16_t[]){0x3c00, 0x4000, 0x4200, 0x4400});
#endif
#ifdef MPIX_BFLOAT16
  sum_halves(MPIX_BFLOAT16, (const uint16_t[]){0x3f80, 0x4000, 0x4040, 0x4080});
#endif
}
