// The kernels that the simulator is tested with. Some have a bug on request.
#pragma once

#include <cuda_runtime_api.h>

namespace ringfold::test {

enum class Bug { none, no_barrier, relaxed_flag };

// The arguments of every kernel.
struct Arguments {
  int* to = nullptr;
  const int* from = nullptr;
  int* flag = nullptr;
  int value = 0;
  Bug bug = Bug::none;
};

enum class Kernel {
  store,           // to[thread] = value + thread
  increment,       // ++*to
  copy_vector,     // sixteen bytes
  copy_indirect,   // to[0] = what the pointer stored at `from` points to
  rotate,          // each thread stores its neighbour's index, through shared memory
  vote,            // to[0..2] = count, or and and of thread < value, among those that stay
  diverge,         // odd and even threads wait at different barriers
  log_threads,     // to[] = the threads in the order that they ran
  await_flag,      // spins until *flag >= value
  await_together,  // the same, with barriers in the spin
  meet,            // every block counts itself in *flag and waits for `value` of them
  send,            // stores, then sets *flag = value
  receive,         // waits for that, and copies
  pass_ring,       // `value` times: each block waits on from[block] and signals to[block]
  add_halves,      // to[0..1] = value + 1, summed as half and as bfloat16
};

// Loads the kernel on the current device.
const void* load(Kernel kernel);

template <int kVariant>
cudaError_t launch_variant(int* to);

}  // namespace ringfold::test
