/* Ranks and checks for tests written in C. A check that fails ends its process. */
#ifndef TESTS_ADAPTERS_C_RANKS_H
#define TESTS_ADAPTERS_C_RANKS_H

#include "ringfold/ringfold.h"

#define CHECK(condition) check((condition), #condition, __LINE__)
#define CHECK_OK(call) CHECK((call) == RINGFOLD_OK)
#define CHECK_FAILS(call, status, text) CHECK((call) == (status) && last_error_has(text))
#define CHECK_REFUSED(call, text) CHECK_FAILS(call, RINGFOLD_ERROR_INVALID_ARGUMENT, text)

void check(int holds, const char* what, int line);
int last_error_has(const char* text);

/* Runs `body` in each of `size` new processes. */
void run_ranks(int size, void (*body)(int rank, int size));

/* Inside run_ranks(): a store that its ranks share, and a barrier that each may pass once. */
ringfold_store shared_store(void);
void meet(int size);

ringfold_options on_loopback(void);
int free_port(void);

#endif
