// A stack of its own, run by the thread that made it, with every switch told to the sanitizers.
#pragma once

#include <cstddef>

#if !defined(__x86_64__) || defined(RINGFOLD_SIM_UCONTEXT)
#define RINGFOLD_SIM_PORTABLE_SWITCH
#include <ucontext.h>
#endif

namespace ringfold::test::sim {

class Fiber {
 public:
  // `body` starts at the first resume() and must never return.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs the fiber until it calls suspend(). A switch orders nothing for ThreadSanitizer.
  void resume();
  void suspend();

 private:
#ifdef RINGFOLD_SIM_PORTABLE_SWITCH
  using Registers = ucontext_t;
#else
  using Registers = void*;  // the stack pointer; the rest lie on the stack
#endif
  struct Side {
    Registers registers{};
    const void* stack = nullptr;
    std::size_t stack_bytes = 0;
    void* tsan_fiber = nullptr;
  };

  static void start();
  static void transfer(Side& from, Side& to);

  void (*body_)();
  std::byte* mapping_;
  Side own_;
  Side caller_;
};

}  // namespace ringfold::test::sim
