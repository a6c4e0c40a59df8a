#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "adapters/torch/process.hpp"
#include "adapters/torch/work.hpp"

namespace ringfold::pytorch {

// Runs one group's host collectives, one at a time and in order.
//
// Whichever thread has the turn runs the oldest call and then its future's callbacks: a thread that
// waits, if there is one, and otherwise a worker. A collective that a callback makes runs ahead of
// those that were made since the future was asked for. So it has the same place in the order as on
// a rank where the future had completed before the callback was attached.
class Sequencer final : public Errand, public std::enable_shared_from_this<Sequencer> {
 public:
  explicit Sequencer(Communicator group) : group_(std::move(group)) {}

  // Throws once it has been released.
  Communicator group() const;

  // Unless it is `async`, the work has its outcome on return.
  WorkPtr submit(Job job, Ticket ticket, const CallOptions& options, bool async);

  // Communicator::skip(), in its place in the order.
  void skip_turn();

  // Waits for all calls. It can be interrupted, as Work::settle() can.
  bool drain(Deadline until);
  void abort(std::string_view reason);

  // The worker ends when the queue is empty, and later calls run on their callers.
  void dismiss_worker();
  void release_group();

  void run() override;
  void wind_up(Deadline deadline) override;

 private:
  class QueuedWork;
  using Lock = std::unique_lock<std::mutex>;

  bool has_turn() const { return turn_ == std::this_thread::get_id(); }
  bool turn_is_free() const { return turn_ == std::thread::id(); }
  bool hire_worker();
  void run_oldest(Lock& lock);
  void run_jobs_before(std::uint64_t place, Lock& lock);
  bool await(c10::function_ref<bool()> done, Deadline until);

  mutable std::mutex mutex_;
  Communicator group_;
  std::deque<WorkPtr> queue_;
  std::atomic<std::uint64_t> queued_{0};
  std::thread::id turn_;
  // For the thread that has the turn.
  const QueuedWork* completing_ = nullptr;
  bool has_worker_ = false;
  bool dismissed_ = false;
  // Two, so that a synchronous call does not wake the worker.
  std::condition_variable call_ended_;
  std::condition_variable worker_needed_;
};

}  // namespace ringfold::pytorch
