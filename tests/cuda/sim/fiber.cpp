#include "fiber.hpp"

#include <sys/mman.h>

#include "kernel_abi.hpp"
#include "sanitizers.hpp"

#ifndef RINGFOLD_SIM_PORTABLE_SWITCH
// swapcontext() makes a system call at every switch, which costs ten times as much.
extern "C" void ringfold_sim_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl ringfold_sim_switch
  .hidden ringfold_sim_switch
  .type ringfold_sim_switch, @function
ringfold_sim_switch:
  .irp saved, rbp, rbx, r12, r13, r14, r15
  pushq %\saved
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp saved, r15, r14, r13, r12, rbx, rbp
  popq %\saved
  .endr
  ret
  .size ringfold_sim_switch, . - ringfold_sim_switch
  .popsection
)");
#endif

namespace ringfold::test::sim {
namespace {

constexpr std::size_t kGuardBytes = 64 << 10;
constexpr std::size_t kStackBytes = 256 << 10;
constexpr unsigned kTsanSwitchWithoutOrder = 1;

[[gnu::tls_model("initial-exec")]] thread_local Fiber* resumed = nullptr;

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) die("no memory for the stack of a CUDA thread: %m");
  mprotect(mapping, kGuardBytes, PROT_NONE);
  mapping_ = static_cast<std::byte*>(mapping);
  std::byte* stack = mapping_ + kGuardBytes;
  own_.stack = stack;
  own_.stack_bytes = kStackBytes;
#ifdef RINGFOLD_SIM_PORTABLE_SWITCH
  getcontext(&own_.registers);
  own_.registers.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  makecontext(&own_.registers, start, 0);
#else
  // Six zeroed registers, where to return to, and a null return address that ends backtraces.
  auto* frame = reinterpret_cast<void**>(stack + kStackBytes) - 8;
  frame[6] = reinterpret_cast<void*>(start);
  own_.registers = frame;
#endif
  if (__tsan_create_fiber) {
    own_.tsan_fiber = __tsan_create_fiber(0);
    caller_.tsan_fiber = __tsan_get_current_fiber();
  }
}

Fiber::~Fiber() {
  if (__tsan_destroy_fiber) __tsan_destroy_fiber(own_.tsan_fiber);
  unpoison(own_.stack, kStackBytes);
  munmap(mapping_, kGuardBytes + kStackBytes);
}

void Fiber::resume() {
  resumed = this;
  transfer(caller_, own_);
}

void Fiber::suspend() { transfer(own_, caller_); }

void Fiber::start() {
  Side& caller = resumed->caller_;
  if (__sanitizer_finish_switch_fiber) {
    __sanitizer_finish_switch_fiber(nullptr, &caller.stack, &caller.stack_bytes);
  }
  resumed->body_();
}

void Fiber::transfer(Side& from, Side& to) {
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  }
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.tsan_fiber, kTsanSwitchWithoutOrder);
#ifdef RINGFOLD_SIM_PORTABLE_SWITCH
  swapcontext(&from.registers, &to.registers);
#else
  ringfold_sim_switch(&from.registers, to.registers);
#endif
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

}  // namespace ringfold::test::sim
