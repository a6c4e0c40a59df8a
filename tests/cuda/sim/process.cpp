#include "process.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "description.hpp"

namespace ringfold::test::sim {
namespace {

struct Tally {
  Counters counters;
  std::map<std::string, std::uint64_t, std::less<>> calls;
  std::vector<Injection> injections;
};

struct ThreadState {
  Caller caller;
  Tally tally;
};

struct Process {
  std::optional<Machine> machine;
  std::unique_ptr<Runtime> runtime;
  std::set<int> initialized_devices;
  bool forked_after_initialization = false;
  bool explained_fork = false;
  Tally tally;
  std::map<std::uint64_t, ThreadState> threads;
};

// Never destroyed: device threads, and other libraries' destructors, may outlast main().
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

[[gnu::constructor]] void notice_forks() {
  process();
  pthread_atfork(nullptr, nullptr,
                 [] { process().forked_after_initialization = process().runtime != nullptr; });
}

ThreadState& this_thread() {
  static std::uint64_t last_serial = 0;
  [[gnu::tls_model("initial-exec")]] static thread_local std::uint64_t serial = 0;
  if (serial == 0) serial = ++last_serial;
  return process().threads[serial];
}

Tally& tally_of(Callers callers) {
  return callers == Callers::process ? process().tally : this_thread().tally;
}

void adopt(const Description& description) {
  process().machine = description.machine;
  for (const Injection& each : description.injections) process().tally.injections.push_back(each);
}

// Returns the error that was injected for this call, if any.
cudaError_t note_call(Tally& tally, std::string_view function) {
  auto found = tally.calls.find(function);
  if (found == tally.calls.end()) found = tally.calls.emplace(function, 0).first;
  ++found->second;
  cudaError_t error = cudaSuccess;
  for (Injection& injection : tally.injections) {
    if (injection.function == function && --injection.nth == 0) error = injection.error;
  }
  std::erase_if(tally.injections, [](const Injection& each) { return each.nth <= 0; });
  return error;
}

void refuse_forked_child(const char* function) {
  if (!process().forked_after_initialization) return;
  if (!std::exchange(process().explained_fork, true)) {
    std::fprintf(stderr, "CUDA simulator: %s in a process forked after its parent used CUDA\n",
                 function);
  }
  throw Refusal{cudaErrorInitializationError};
}

bool needs_context(std::string_view function) {
  constexpr std::string_view kExempt[] = {"cudaDeviceCanAccessPeer",
                                          "cudaDeviceGetAttribute",
                                          "cudaDeviceGetP2PAttribute",
                                          "cudaDeviceGetPCIBusId",
                                          "cudaGetDevice",
                                          "cudaGetDeviceCount",
                                          "cudaSetDevice"};
  // Some toolkits add a version to this name.
  return !function.starts_with("cudaGetDeviceProperties") &&
         std::ranges::count(kExempt, function) == 0;
}

}  // namespace

Caller& caller() { return this_thread().caller; }

const Machine& machine() {
  if (!process().machine) {
    const char* text = std::getenv("CUDASIM");
    adopt(parse_description(text != nullptr ? text : ""));
  }
  return *process().machine;
}

void count(std::uint64_t Counters::*counter) {
  ++(process().tally.counters.*counter);
  ++(this_thread().tally.counters.*counter);
}

void initialize_device(int device) { process().initialized_devices.insert(device); }

Runtime& enter(const char* function) {
  const bool has_driver = machine().driver;
  caller().function = function;
  for (const cudaError_t injected :
       {note_call(process().tally, function), note_call(this_thread().tally, function)}) {
    require(injected == cudaSuccess, injected);
  }
  require(has_driver, cudaErrorInsufficientDriver);
  refuse_forked_child(function);
  require(!Scheduler::in_host_function(), cudaErrorNotPermitted);
  if (!process().runtime) process().runtime = std::make_unique<Runtime>(machine());
  if (!caller().has_context && needs_context(function)) {
    initialize_device(caller().device);
    caller().has_context = true;
  }
  return *process().runtime;
}

void reset() {
  const Locked locked;
  if (process().forked_after_initialization) die("reset in a process forked after CUDA was used");
  if (process().runtime) process().runtime->shut_down();
  process() = {};
}

void configure(const Machine& machine) {
  check(machine);
  reset();
  const Locked locked;
  process().machine = machine;
}

void configure(std::string_view text) {
  reset();
  const Locked locked;
  adopt(parse_description(text));
}

void fail_call(std::string_view function, int nth, cudaError_t error, Callers callers) {
  const Locked locked;
  tally_of(callers).injections.push_back({std::string(function), nth, error});
}

std::uint64_t calls(std::string_view function, Callers callers) {
  const Locked locked;
  const auto& made = tally_of(callers).calls;
  const auto found = made.find(function);
  return found != made.end() ? found->second : 0;
}

std::vector<std::string> called_functions(Callers callers) {
  const Locked locked;
  std::vector<std::string> names;
  for (const auto& [name, count] : tally_of(callers).calls) names.emplace_back(name);
  return names;
}

Counters counters(Callers callers) {
  const Locked locked;
  return tally_of(callers).counters;
}

std::vector<int> initialized_devices() {
  const Locked locked;
  return {process().initialized_devices.begin(), process().initialized_devices.end()};
}

LiveObjects live_objects() {
  const Locked locked;
  return process().runtime ? process().runtime->live_objects() : LiveObjects{};
}

}  // namespace ringfold::test::sim
