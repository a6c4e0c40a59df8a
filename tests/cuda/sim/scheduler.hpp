// Runs operations once those before them are done: blocks and copies on a pool of threads for each
// device, host functions on one thread for the process. All of it needs the lock.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "control.hpp"
#include "kernel_abi.hpp"
#include "lock.hpp"
#include "memory.hpp"

namespace ringfold::test::sim {

struct Launch {
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  const void* kernel = nullptr;
  KernelThunk thunk = nullptr;
  unsigned blocks = 0;
  unsigned threads = 0;
  std::vector<Line> storage;
  std::vector<void*> arguments;  // into storage
};

// What a stream or a graph does in one step. With neither launch nor action, it only marks a time.
struct Work {
  int device = 0;
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  std::shared_ptr<const Launch> launch;
  std::function<void()> action;  // runs without the lock
  std::vector<std::weak_ptr<Allocation>> touches;
  std::vector<std::shared_ptr<void>> keeps_alive;
};

struct Operation;
using OperationPtr = std::shared_ptr<Operation>;
using Operations = std::vector<OperationPtr>;

// Its address is its token: observing it means seeing all that it did and waited for.
struct Operation {
  Work work;
  std::uint64_t serial = 0;
  Operations after;
  Operations followers;
  OperationPtr next_in_queue;
  int unmet = 0;
  bool held_by_queue = false;
  bool released = false;
  bool done = false;
  std::vector<unsigned> unstarted_blocks;
  unsigned unfinished_blocks = 0;
  std::uint64_t launch_token = 0;  // apart, so that one block does not observe another's end
  Clock::time_point stuck_since;
  Clock::time_point finished_at;
};

// One of a device's few ways in, which streams share: its head holds up all that is behind it.
struct HardwareQueue {
  OperationPtr last;
  int streams = 0;
};

class Scheduler {
 public:
  Scheduler(const Machine& machine, int devices, AddressSpace& memory);

  OperationPtr submit(Work work, Operations after, HardwareQueue* queue = nullptr);
  // A host function that belongs to no device, so that no synchronisation waits for it.
  void submit_unawaited(std::function<void()> action);

  // The host waits, and then sees what was done.
  void finish(const Operations& operations);
  void finish_device(int device);
  // The same without waiting; false if something is still to do.
  bool poll(const Operations& operations);
  // The host waits for what the device has now, on behalf of `function`, and is promised nothing.
  void stall(int device, const char* function);
  // Waits for everything and ends the threads.
  void shut_down();

  // Whose memory the kernels of `device` can address.
  DeviceSet reach(int device) const { return pools_[device].reach; }
  void set_reach(int device, int peer, bool reaches);
  // Makes the memory that no work can be using fault.
  void protect_idle_memory();

  static bool in_host_function();

 private:
  struct Task {
    OperationPtr operation;
    unsigned block = 0;
  };
  struct Worker {
    std::thread thread;
    std::condition_variable wake;
    Task task;
  };
  struct Pool {
    std::list<Worker> workers;
    std::vector<Worker*> idle;
    std::deque<OperationPtr> ready_actions;
    Operations ready_kernels;
    Operations held_by_queues;
    int resident_blocks = 0;
    int running_kernels = 0;
    Clock::time_point last_block_end;
    std::set<std::uint64_t> pending;
    std::condition_variable completed;
    DeviceSet reach;
    std::uint64_t token = 0;
  };

  static constexpr int kNoDevice = -1;

  Pool& owner(const Operation& operation);
  void satisfy(const OperationPtr& operation);
  void release(const OperationPtr& operation);
  void dispatch(Pool& pool);
  void assign(Pool& pool, Task task);
  void serve(Pool& pool, Worker& worker);
  void run_action(Operation& operation);
  void complete(Operation& operation);
  void watch();
  std::chrono::milliseconds patience() const;

  const Machine& machine_;
  AddressSpace& memory_;
  std::vector<Pool> pools_;
  Pool host_pool_;
  std::thread watchdog_;
  std::condition_variable wake_watchdog_;
  std::mt19937_64 random_;
  std::uint64_t serial_ = 0;
  bool stopping_ = false;
};

}  // namespace ringfold::test::sim
