#include "fixture.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <numeric>

#include "base/descriptor.hpp"

namespace ringfold::test {

int* device_ints(std::size_t count) {
  void* memory = nullptr;
  OK(cudaMalloc(&memory, count * sizeof(int)));
  return static_cast<int*>(memory);
}

int* zeroed_device_ints(std::size_t count) {
  int* memory = device_ints(count);
  OK(cudaMemset(memory, 0, count * sizeof(int)));
  OK(cudaStreamSynchronize(nullptr));
  return memory;
}

int* zeroed_pinned_ints(std::size_t count) {
  void* memory = nullptr;
  OK(cudaHostAlloc(&memory, count * sizeof(int), cudaHostAllocMapped));
  std::fill_n(static_cast<int*>(memory), count, 0);
  return static_cast<int*>(memory);
}

std::vector<int> download(const int* from, std::size_t count) {
  std::vector<int> values(count);
  OK(cudaMemcpy(values.data(), from, count * sizeof(int), cudaMemcpyDeviceToHost));
  return values;
}

std::vector<int> counting(int first, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

cudaStream_t new_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaEvent_t new_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

cudaError_t launch(Kernel kernel, Arguments arguments, Shape shape, cudaStream_t stream) {
  void* pointers[] = {&arguments};
  return cudaLaunchKernel(load(kernel), shape.blocks, shape.threads, pointers, 0, stream);
}

Gate::Gate() : flag_(zeroed_pinned_ints(1)) { load(Kernel::await_flag); }

void Gate::hold(cudaStream_t stream) {
  OK(launch(Kernel::await_flag, {.flag = flag_, .value = 1}, {}, stream));
}

void Gate::open() { std::atomic_ref(*flag_).store(1, std::memory_order_release); }

namespace {

std::string fate_of(const std::string& machine, const std::function<void()>& body) {
  const sim::ScopedMachine scoped(machine);
  const detail::Descriptor log(memfd_create("stderr", MFD_CLOEXEC));
  const std::string ending = run_ranks(1, Ranks::processes, [&](int) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(log.get(), STDERR_FILENO);
    // A crash here is expected, so neither Catch2 nor a sanitizer is to spend time on it.
    for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, SIG_DFL);
    body();
  });
  std::string text(lseek(log.get(), 0, SEEK_END), '\0');
  EXPECT(pread(log.get(), text.data(), text.size(), 0) == static_cast<ssize_t>(text.size()));
  return text + ending;
}

}  // namespace

void check_silent(const std::string& report) {
  INFO(report);
  CHECK(report.empty());
}

void check_survives(const std::string& machine, const std::function<void()>& body) {
  check_silent(fate_of(machine, body));
}

void check_dies(const std::string& text, const std::string& machine,
                const std::function<void()>& body) {
  const std::string fate = fate_of(machine, body);
  CHECK_THAT(fate, mentions(text) && mentions("rank 0 "));
}

}  // namespace ringfold::test

// Each child ends with its device's threads alive, which would cost a second's sleep.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "atexit_sleep_ms=0";
}
