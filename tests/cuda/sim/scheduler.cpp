#include "scheduler.hpp"

#include <pthread.h>

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <numeric>
#include <utility>

#include "block.hpp"
#include "sanitizers.hpp"

namespace ringfold::test::sim {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local bool is_host_worker = false;

// A device takes no signal, and does not share its caller's rounding mode.
std::thread start_thread(const std::function<void()>& body) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  std::thread thread([body] {
    pthread_setname_np(pthread_self(), "cudasim");
    std::fesetenv(FE_DFL_ENV);
    body();
  });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return thread;
}

void observe_predecessors(Operation& operation) {
  observe(&operation.launch_token);
  for (const OperationPtr& earlier : operation.after) observe(earlier.get());
}

}  // namespace

Scheduler::Scheduler(const Machine& machine, int devices, AddressSpace& memory)
    : machine_(machine), memory_(memory), pools_(devices), random_(machine.seed) {
  for (int device = 0; device < devices; ++device) pools_[device].reach.set(device);
}

bool Scheduler::in_host_function() { return is_host_worker; }

std::chrono::milliseconds Scheduler::patience() const {
  return std::chrono::milliseconds(machine_.patience_ms);
}

OperationPtr Scheduler::submit(Work work, Operations after, HardwareQueue* queue) {
  if (!watchdog_.joinable()) watchdog_ = start_thread([this] { watch(); });
  auto operation = std::make_shared<Operation>();
  operation->work = std::move(work);
  operation->serial = ++serial_;
  operation->after = std::move(after);
  operation->unmet = 1;
  for (const OperationPtr& earlier : operation->after) {
    if (earlier->done) continue;
    earlier->followers.push_back(operation);
    ++operation->unmet;
  }
  if (queue != nullptr) {
    const OperationPtr ahead = std::exchange(queue->last, operation);
    if (ahead && !ahead->released) {
      ahead->next_in_queue = operation;
      operation->held_by_queue = true;
    }
  }
  owner(*operation).pending.insert(operation->serial);
  publish(&operation->launch_token);
  satisfy(operation);
  return operation;
}

void Scheduler::submit_unawaited(std::function<void()> action) {
  submit({.device = kNoDevice, .type = cudaGraphNodeTypeHost, .action = std::move(action)}, {});
}

Scheduler::Pool& Scheduler::owner(const Operation& operation) {
  return operation.work.device == kNoDevice ? host_pool_ : pools_[operation.work.device];
}

void Scheduler::satisfy(const OperationPtr& operation) {
  if (--operation->unmet > 0) return;
  operation->stuck_since = Clock::now();
  if (operation->held_by_queue) {
    pools_[operation->work.device].held_by_queues.push_back(operation);
    return;
  }
  for (OperationPtr head = operation; head && head->unmet == 0;) {
    release(head);
    head = std::exchange(head->next_in_queue, nullptr);
    if (!head) break;
    head->held_by_queue = false;
    std::erase(pools_[head->work.device].held_by_queues, head);
  }
}

void Scheduler::release(const OperationPtr& operation) {
  operation->released = true;
  const Work& work = operation->work;
  Pool& pool = work.type == cudaGraphNodeTypeHost ? host_pool_ : pools_[work.device];
  if (work.launch) {
    std::vector<unsigned>& blocks = operation->unstarted_blocks;
    blocks.resize(work.launch->blocks);
    std::iota(blocks.begin(), blocks.end(), 0U);
    std::shuffle(blocks.begin(), blocks.end(), random_);
    operation->unfinished_blocks = work.launch->blocks;
    ++pool.running_kernels;
    memory_.open(pool.reach);
    pool.ready_kernels.push_back(operation);
  } else {
    pool.ready_actions.push_back(operation);
  }
  dispatch(pool);
}

void Scheduler::dispatch(Pool& pool) {
  while (!pool.ready_actions.empty()) {
    if (&pool == &host_pool_ && pool.idle.size() < pool.workers.size()) return;
    assign(pool, {std::move(pool.ready_actions.front())});
    pool.ready_actions.pop_front();
  }
  const int room = machine_.multiprocessors * machine_.blocks_per_multiprocessor;
  while (!pool.ready_kernels.empty() && pool.resident_blocks < room) {
    const OperationPtr kernel = pool.ready_kernels[random_() % pool.ready_kernels.size()];
    ++pool.resident_blocks;
    assign(pool, {kernel, kernel->unstarted_blocks.back()});
    kernel->unstarted_blocks.pop_back();
    if (kernel->unstarted_blocks.empty()) std::erase(pool.ready_kernels, kernel);
  }
}

void Scheduler::assign(Pool& pool, Task task) {
  if (pool.idle.empty()) {
    Worker& fresh = pool.workers.emplace_back();
    fresh.thread = start_thread([this, &pool, &fresh] { serve(pool, fresh); });
    pool.idle.push_back(&fresh);
  }
  Worker& worker = *pool.idle.back();
  pool.idle.pop_back();
  worker.task = std::move(task);
  worker.wake.notify_one();
}

void Scheduler::serve(Pool& pool, Worker& worker) {
  is_host_worker = &pool == &host_pool_;
  BlockRunner runner;
  const Locked locked;
  for (;;) {
    while (!worker.task.operation && !stopping_) wait(worker.wake);
    if (stopping_) return;
    const Task task = std::exchange(worker.task, {});
    Operation& operation = *task.operation;
    observe_predecessors(operation);
    if (const Launch* launch = operation.work.launch.get()) {
      const Block block{launch->kernel, launch->thunk,  launch->arguments.data(),
                        task.block,     launch->blocks, launch->threads,
                        random_()};
      {
        const Unlocked unlocked;
        runner.run(block);
      }
      --pool.resident_blocks;
      pool.last_block_end = Clock::now();
      if (--operation.unfinished_blocks == 0) --pool.running_kernels;
    } else {
      run_action(operation);
    }
    publish(&operation);
    publish(&owner(operation).token);
    // Idle before its followers are released, so that this thread takes the first of them.
    pool.idle.push_back(&worker);
    if (operation.unfinished_blocks == 0) complete(operation);
    dispatch(pool);
  }
}

void Scheduler::run_action(Operation& operation) {
  if (!operation.work.action) return;
  std::vector<AllocationPtr> touched;
  for (const auto& weak : operation.work.touches) {
    touched.push_back(weak.lock());
    if (!touched.back()) die("a copy or fill ran after its memory was freed or unregistered");
    ++touched.back()->copies;
    touched.back()->set_accessible(true);
  }
  {
    const Unlocked unlocked;
    operation.work.action();
  }
  for (const AllocationPtr& allocation : touched) --allocation->copies;
}

void Scheduler::complete(Operation& operation) {
  operation.done = true;
  operation.finished_at = Clock::now();
  operation.after.clear();
  Pool& pool = owner(operation);
  pool.pending.erase(operation.serial);
  pool.completed.notify_all();
  const Work spent = std::exchange(operation.work, {.device = operation.work.device});
  for (const OperationPtr& follower : std::exchange(operation.followers, {})) satisfy(follower);
}

void Scheduler::finish(const Operations& operations) {
  for (const OperationPtr& operation : operations) {
    while (!operation->done) wait(pools_[operation->work.device].completed);
  }
  poll(operations);
}

bool Scheduler::poll(const Operations& operations) {
  if (!std::ranges::all_of(operations, [](const OperationPtr& each) { return each->done; })) {
    return false;
  }
  for (const OperationPtr& operation : operations) observe(operation.get());
  protect_idle_memory();
  return true;
}

void Scheduler::finish_device(int device) {
  Pool& pool = pools_[device];
  const std::uint64_t last = serial_;
  while (!pool.pending.empty() && *pool.pending.begin() <= last) wait(pool.completed);
  observe(&pool.token);
  protect_idle_memory();
}

void Scheduler::stall(int device, const char* function) {
  Pool& pool = pools_[device];
  const std::uint64_t last = serial_;
  std::uint64_t oldest = 0;
  Clock::time_point deadline;
  while (!pool.pending.empty() && *pool.pending.begin() <= last) {
    if (std::exchange(oldest, *pool.pending.begin()) != *pool.pending.begin()) {
      deadline = Clock::now() + patience();
    } else if (Clock::now() >= deadline) {
      die("deadlock: %s implicitly waits for the work on device %d, which has not ended in %d ms",
          function, device, machine_.patience_ms);
    }
    wait(pool.completed, deadline);
  }
}

void Scheduler::set_reach(int device, int peer, bool reaches) {
  Pool& pool = pools_[device];
  pool.reach.set(peer, reaches);
  if (pool.running_kernels > 0) memory_.open(pool.reach);
}

void Scheduler::protect_idle_memory() {
  if (!machine_.protect_memory) return;
  DeviceSet in_use;
  for (const Pool& pool : pools_) {
    if (pool.running_kernels > 0) in_use |= pool.reach;
  }
  memory_.close_all_but(in_use);
}

void Scheduler::watch() {
  const Locked locked;
  while (!stopping_) {
    const Clock::time_point long_ago = Clock::now() - patience();
    for (std::size_t device = 0; device < pools_.size(); ++device) {
      const Pool& pool = pools_[device];
      if (pool.last_block_end > long_ago) continue;
      for (const OperationPtr& kernel : pool.ready_kernels) {
        if (kernel->stuck_since > long_ago) continue;
        die("deadlock: %zu blocks of a grid of %u cannot become resident on device %zu, whose %d "
            "resident blocks have not ended in %d ms",
            kernel->unstarted_blocks.size(), kernel->work.launch->blocks, device,
            pool.resident_blocks, machine_.patience_ms);
      }
      for (const OperationPtr& operation : pool.held_by_queues) {
        if (operation->stuck_since > long_ago) continue;
        die("deadlock: a stream of device %zu has waited %d ms behind another that shares its "
            "hardware queue (see CUDA_DEVICE_MAX_CONNECTIONS)",
            device, machine_.patience_ms);
      }
    }
    wait(wake_watchdog_, Clock::now() + patience() / 4);
  }
}

void Scheduler::shut_down() {
  for (int device = 0; device < static_cast<int>(pools_.size()); ++device) {
    stall(device, "resetting the simulator");
  }
  while (!host_pool_.pending.empty()) wait(host_pool_.completed);
  stopping_ = true;
  std::vector<std::thread*> threads;
  const auto stop = [&](Pool& pool) {
    for (Worker& worker : pool.workers) {
      worker.wake.notify_one();
      threads.push_back(&worker.thread);
    }
  };
  std::ranges::for_each(pools_, stop);
  stop(host_pool_);
  wake_watchdog_.notify_one();
  if (watchdog_.joinable()) threads.push_back(&watchdog_);
  const Unlocked unlocked;
  for (std::thread* thread : threads) thread->join();
}

}  // namespace ringfold::test::sim
