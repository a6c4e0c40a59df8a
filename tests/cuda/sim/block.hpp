// Runs one block at a time on the calling thread, each of its CUDA threads as a fiber.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <random>
#include <vector>

#include "fiber.hpp"
#include "kernel_abi.hpp"

namespace ringfold::test::sim {

struct Block {
  const void* kernel;
  KernelThunk thunk;
  void* const* arguments;
  unsigned index;
  unsigned blocks;
  unsigned threads;
  std::uint64_t seed;  // fixes the order of the threads between barriers
};

class BlockRunner {
 public:
  void run(const Block& block);

  // For the CUDA thread that is running.
  Votes barrier(bool vote, int line);
  void nap(unsigned nanoseconds);

 private:
  enum class State { runnable, at_barrier, returned };
  struct Thread {
    Fiber fiber{serve};
    State state = State::returned;
  };

  [[noreturn]] static void serve();
  void pause(State state);
  // Gives each runnable thread a turn.
  void run_round();
  void give_up_core();
  void open_barrier();

  const Block* block_ = nullptr;
  std::deque<Thread> threads_;
  std::vector<unsigned> order_;
  std::minstd_rand random_;
  std::chrono::steady_clock::time_point no_yield_before_;
  bool napped_ = false;
  unsigned naps_ = 0;
  unsigned unfinished_ = 0;
  unsigned phase_ = 0;
  int barrier_line_ = 0;
  Votes arriving_{};
  Votes decided_{};
  // For publish() and observe(). Barriers alternate, or a thread that leaves one late would observe
  // what another did on its way to the next.
  struct {
    std::uint64_t start, end, barrier[2];
  } tokens_{};
};

}  // namespace ringfold::test::sim
