#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/operation.hpp"
#include "engine/waiter.hpp"

namespace ringfold::detail {

class Health;
struct Transfer;

// Decides which thread advances a context's calls.
//
// Links, groups and health belong to whichever thread holds the baton, and that thread advances
// every call, not just its own, so calls on different groups cannot block each other. A blocking
// call takes the baton if it is free, at the cost of two atomic operations. Otherwise the call is
// queued for the holder. The progress thread holds the baton while calls are in flight and no
// caller is waiting.
class Driver {
 public:
  Driver(const Mesh& mesh, Health& health);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  // Return once the operation is done.
  void run(CollectiveOperation& operation) noexcept;
  void run(Transfer& transfer) noexcept;

  // Returns at once. Throws, having started nothing, if there can be no progress thread.
  void submit(Operation& operation);
  // Where the transports forbid a progress thread, does a bounded amount of its work.
  void lend_a_hand() noexcept;
  void await(Operation& operation) noexcept;

  // Runs `chore`, which must not throw, under the baton, after all earlier calls were admitted.
  void exclusively(const std::function<void()>& chore) noexcept;

 private:
  bool try_take_baton() { return !baton_.exchange(true); }
  void return_baton();
  void see_through(Operation& operation) noexcept;
  void run_through_queue(Operation& operation) noexcept;
  void enqueue(Operation& operation);
  void run_in_background();

  template <typename Done>
  void drive_until(Done done, bool background);
  void admit_queued();
  void admit(Operation& operation);
  bool advance_all();
  void finish(Operation& operation);
  Deadline inspect_all();
  void fail_all() noexcept;

  const Mesh& mesh_;
  const bool has_background_;
  Health& health_;
  Waiter waiter_;

  std::atomic<bool> baton_{false};
  // The holder should look at the queue, or at whether to go on.
  std::atomic<bool> attention_{false};
  // Queued operations that are not done. While there are any, a freed baton must be announced.
  std::atomic<int> outstanding_{0};
  std::atomic<int> waiting_callers_{0};

  // Under the baton: the groups that have calls.
  Group* active_ = nullptr;
  Deadline next_inspection_;

  std::mutex mutex_;
  std::condition_variable changed_;
  OperationQueue queue_;
  bool stopping_ = false;
  std::thread progress_thread_;
};

}  // namespace ringfold::detail
