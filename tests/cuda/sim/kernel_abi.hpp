// What simulated kernels need from the simulator's library.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <initializer_list>

#pragma GCC visibility push(default)

// The scheduler sets these whenever it resumes a CUDA thread.
extern "C" {
[[gnu::tls_model("initial-exec")]] extern __thread uint3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace ringfold::test::sim {

// Calls `kernel` with the values that `arguments` point to. With no kernel, it only makes the
// thread-local storage of the kernel's library exist, and with it the block's shared memory.
using KernelThunk = void (*)(const void* kernel, void* const* arguments);

void register_kernel(const void* kernel, KernelThunk thunk,
                     std::initializer_list<std::size_t> argument_sizes);

// Waits for the block's other threads, which must come to the same line or have returned.
struct Votes {
  int yes;
  int cast;
};
Votes block_barrier(bool vote, int line);

// Lets other threads, blocks and processes run. Zero says that the wait has only just begun.
void nap(unsigned nanoseconds);

void memory_fence();

// Reports a broken rule on stderr and aborts.
[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

}  // namespace ringfold::test::sim

#pragma GCC visibility pop
