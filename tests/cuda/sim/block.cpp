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

}  // namespace

Votes block_barrier(bool vote, int line) { return current_runner().barrier(vote, line); }
void nap(unsigned nanoseconds) { current_runner().nap(nanoseconds); }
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

  // If a CUDA thread allocated the shared memory, ThreadSanitizer would see it race with the rest.
  block.thunk(nullptr, nullptr);
  publish(&tokens_.start);
  naps_ = 0;
  while (unfinished_ > 0) {
    // A whole block may spin, passing barriers, while only one of its threads naps.
    napped_ = false;
    run_round();
    if (napped_) give_up_core();
    if (arriving_.cast > 0 && static_cast<unsigned>(arriving_.cast) == unfinished_) open_barrier();
  }
  observe(&tokens_.end);
  runner = nullptr;
}

void BlockRunner::run_round() {
  for (const unsigned index : order_) {
    Thread& thread = threads_[index];
    if (thread.state != State::runnable) continue;
    threadIdx = {index, 0, 0};
    thread.fiber.resume();
  }
}

// There are far more spinning blocks than cores. Yielding is quickest among them, but hands a whole
// time slice to any program that computes; then sleeps are, which grow with the time spent waiting.
void BlockRunner::give_up_core() {
  using namespace std::chrono_literals;
  constexpr unsigned kYields = 16;
  const auto start = std::chrono::steady_clock::now();
  if (++naps_ <= kYields && start >= no_yield_before_) {
    sched_yield();
    if (std::chrono::steady_clock::now() - start > 1ms) no_yield_before_ = start + 100ms;
  } else {
    std::this_thread::sleep_for(std::min(5us * naps_, 100us));
  }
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

void BlockRunner::nap(unsigned nanoseconds) {
  napped_ = true;
  if (nanoseconds == 0) naps_ = 0;
  pause(State::runnable);
}

}  // namespace ringfold::test::sim
