// The scenarios are plain MPI programs. Each says what it expects of the drop-in's report on lines
// that start with "expect", and `job` holds the report to them.
#pragma once

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

extern const char* program;
extern int world_rank;
extern int world_size;

// Ends the job unless `condition` holds.
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fail(const char* file, int line, const char* condition);
// What a failure's message says was going on. Only for one thread.
__attribute__((format(printf, 1, 2))) void describe(const char* format, ...);

// Each makes a call, and notes whether the drop-in should take it or pass it on.
#define ATTEMPT(taken, function, ...) (tally(#function, taken), function(__VA_ARGS__))
#define CALL(taken, function, ...) CHECK(ATTEMPT(taken, function, __VA_ARGS__) == MPI_SUCCESS)
#define TAKEN(...) CALL(1, __VA_ARGS__)
#define PASSED(...) CALL(0, __VA_ARGS__)
void tally(const char* function, int taken);

// This rank's stderr must hold `text`.
void expect_text(const char* text);

void* zeroed(size_t bytes);
int rank_in(MPI_Comm comm);
int size_of(MPI_Comm comm);
// Bits that look random, and differ with each argument.
uint64_t noise(uint64_t first, uint64_t second);

// Keeps ranks in step through MPI_Finalize. It must come before the program sets attributes.
void finalize_together(void);

// Makes each of the eight collectives once, and checks the results.
void use_every_collective(MPI_Comm comm, int taken);

void reductions(void);
void foreign_reductions(void);
void copies(void);
void communicators(void);
void pending_duplicate(void);
void hidden_init(void);
void other_job(void);
void callbacks(void);
void threads(void);
void pending_send(void);
void bad_arguments(void);
void mismatch(void);
void lone_failure(void);
void late_rank(void);
void bad_setting(void);
void unequal_settings(void);
void gpu_aware(void);
void huge_shares(void);
void huge_items(void);
