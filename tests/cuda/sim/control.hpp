// How a test shapes and watches the CUDA simulator. README.md lists the rules that it enforces.
#pragma once

#include <driver_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace ringfold::test::sim {

inline constexpr int kMaxDevices = 16;

// The way from one device to another's memory.
struct PeerPath {
  bool access = true;
  bool native_atomics = true;
  int performance_rank = 0;
  // Holds for IPC mappings, copies, and pointers that a kernel finds in its own arguments.
  bool loses_writes = false;
};

// Devices are numbered here as they are before CUDA_VISIBLE_DEVICES applies.
struct Machine {
  bool driver = true;
  int devices = 8;
  int multiprocessors = 16;
  int blocks_per_multiprocessor = 1;
  int threads_per_block = 16;
  std::size_t memory = std::size_t{4} << 30;
  std::uint64_t seed = 1;
  // Device memory faults while its device is known to be idle.
  bool protect_memory = true;
  // Allocating, freeing, registering, loading a kernel and pageable copies wait for the device.
  bool implicit_synchronization = true;
  // How long such a wait, or one for residency or a hardware queue, lasts before it is a deadlock.
  int patience_ms = 30'000;
  std::array<std::array<PeerPath, kMaxDevices>, kMaxDevices> paths{};  // [from][to]

  void set_all_paths(const PeerPath& path) {
    for (auto& row : paths) row.fill(path);
  }
};

// The machine that `text` describes, such as "devices=4,access=0,access:0:1=1". A key is a field of
// Machine, or of PeerPath for all paths or with :FROM:TO for one. "fail:cudaMalloc:3=2" is
// fail_call("cudaMalloc", 3, 2). The variable CUDASIM holds such a text, which applies to a
// process that calls no configure(). Aborts on a mistake.
void configure(std::string_view text);

// Resets, and makes `machine` what this process, and any that it forks, finds from now on.
void configure(const Machine& machine);

// Waits for all work, then forgets every object, thread, counter, injected error and configure().
// The process is as if it had never called CUDA, so it may fork ranks again.
void reset();

class ScopedMachine {
 public:
  explicit ScopedMachine(const Machine& machine = {}) { configure(machine); }
  explicit ScopedMachine(std::string_view text) { configure(text); }
  ScopedMachine(const ScopedMachine&) = delete;
  ScopedMachine& operator=(const ScopedMachine&) = delete;
  ~ScopedMachine() { reset(); }
};

enum class Callers { process, this_thread };

// The nth call (from 1) of `function` from now on does nothing and returns `error`.
void fail_call(std::string_view function, int nth, cudaError_t error,
               Callers callers = Callers::process);

// How often a runtime function has been called.
std::uint64_t calls(std::string_view function, Callers callers = Callers::process);
// Those that have been called at all.
std::vector<std::string> called_functions(Callers callers = Callers::process);

struct Counters {
  std::uint64_t launches = 0;  // of kernels, captured or not; a replay is a graph launch
  std::uint64_t graph_launches = 0;
  std::uint64_t copies = 0;            // and fills
  std::uint64_t synchronizations = 0;  // calls that can block the host, openly or implicitly
  std::uint64_t allocations = 0;       // device, pinned, registered and imported

  bool operator==(const Counters&) const = default;
};
Counters counters(Callers callers = Callers::process);

// The devices on which this process has a context, in order. cudaSetDevice makes one, and so does
// any call that is more than a question about the machine, on the thread's current device.
std::vector<int> initialized_devices();

// What this process has made and not yet destroyed.
struct LiveObjects {
  std::size_t device_allocations = 0;
  std::size_t host_allocations = 0;
  std::size_t registrations = 0;
  std::size_t imports = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t graphs = 0;  // instantiated or not

  bool operator==(const LiveObjects&) const = default;
};
LiveObjects live_objects();

}  // namespace ringfold::test::sim
#pragma GCC visibility pop
