#include "block.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include "sanitizers.hpp"

__thread uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace ringfold::test::sim {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local BlockRunner* runner = nullptr;

BlockRunner& current_runner() {
  if (runner == nullptr) die("device code was called outside a kernel");
  return *runner;
}

// There are far more spinning blocks than cores. Sleeps grow with the time already spent waiting.
void give_up_core(unsigned idle_rounds) {
  constexpr unsigned kYields = 16;
  constexpr unsigned kLongestSleepUs = 1000;
  if (idle_rounds < kYields) {
    sched_yield();
  } else {
    const unsigned us = std::min(10 * (idle_rounds - kYields + 1), kLongestSleepUs);
    std::this_thread::sleep_for(std::chrono::microseconds(us));
  }
}

}  // namespace

Votes block_barrier(bool vote, int line) { return current_runner().barrier(vote, line); }
void yield_thread() { current_runner().yield(); }
void memory_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

void BlockRunner::run(const Block& block) {
  runner = this;
  block_ = &block;
  blockIdx = {block.index, 0, 0};
  blockDim = {block.threads, 1, 1};
  gridDim = {block.blocks, 1, 1};
  while (threads_.size() < block.threads) threads_.emplace_back();
  order_.resize(block.threads);
  std::iota(order_.begin(), order_.end(), 0U);
  random_.seed(block.seed);
  std::shuffle(order_.begin(), order_.end(), random_);
  for (const unsigned index : order_) threads_[index].state = State::runnable;
  unfinished_ = block.threads;

  publish(&tokens_.start);
  unsigned idle_rounds = 0;
  while (unfinished_ > 0) {
    if (run_round()) {
      idle_rounds = 0;
    } else {
      give_up_core(idle_rounds++);
    }
    if (arriving_.cast > 0 && static_cast<unsigned>(arriving_.cast) == unfinished_) open_barrier();
  }
  observe(&tokens_.end);
  runner = nullptr;
}

bool BlockRunner::run_round() {
  bool progressed = false;
  for (const unsigned index : order_) {
    Thread& thread = threads_[index];
    if (thread.state != State::runnable) continue;
    threadIdx = {index, 0, 0};
    thread.fiber.resume();
    progressed |= thread.state != State::runnable;
  }
  return progressed;
}

void BlockRunner::open_barrier() {
  decided_ = arriving_;
  arriving_ = {};
  ++phase_;
  std::shuffle(order_.begin(), order_.end(), random_);
  for (const unsigned index : order_) {
    if (threads_[index].state == State::at_barrier) threads_[index].state = State::runnable;
  }
}

void BlockRunner::serve() {
  BlockRunner& self = *runner;
  for (;;) {
    observe(&self.tokens_.start);
    self.block_->thunk(self.block_->kernel, self.block_->arguments);
    publish(&self.tokens_.end);
    --self.unfinished_;
    self.pause(State::returned);
  }
}

void BlockRunner::pause(State state) {
  Thread& thread = threads_[threadIdx.x];
  thread.state = state;
  thread.fiber.suspend();
}

Votes BlockRunner::barrier(bool vote, int line) {
  if (arriving_.cast > 0 && line != barrier_line_) {
    die("threads of block %u wait at different barriers, on lines %d and %d", blockIdx.x,
        barrier_line_, line);
  }
  barrier_line_ = line;
  arriving_.yes += vote ? 1 : 0;
  ++arriving_.cast;
  void* token = &tokens_.barrier[phase_ % 2];
  publish(token);
  pause(State::at_barrier);
  observe(token);
  return decided_;
}

void BlockRunner::yield() { pause(State::runnable); }

}  // namespace ringfold::test::sim
