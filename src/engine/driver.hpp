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
struct Settings;

// Decides which thread advances a context's calls.
//
// Links, groups and health belong to whichever thread holds the baton, and that thread advances
// every call, not just its own, so calls on different groups cannot block each other. A blocking
// call takes the baton if it is free, at the cost of two atomic operations. Otherwise the call is
// queued for the holder. The progress thread holds the baton while calls are in flight and no
// caller is waiting.
class Driver {
 public:
  Driver(const Mesh& mesh, Health& health, const Settings& settings);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  // Return once the operation is done.
  void run(CollectiveOperation& operation) noexcept;
  void run(Operation& operation) noexcept;

  // Returns at once. Throws, having started nothing, if there can be no progress thread.
  void submit(Operation& operation);
  // Where the transports forbid a progress thread, does a bounded amount of its work.
  void lend_a_hand() noexcept;
  // The caller's wait for a call, which may be interrupted. Returns whether it is done.
  bool wait(Operation& call, Deadline until) noexcept;
  // A wait that nothing cuts short.
  void await(Operation& operation) noexcept { await_until(operation, Deadline::max(), true); }

  // Runs `chore`, which must not throw, under the baton, after all earlier calls were admitted.
  void exclusively(const std::function<void()>& chore) noexcept;
  // Likewise, but what it throws is thrown here.
  void exclusively_or_throw(const std::function<void()>& chore);
  // Whether any thread may use the transports.
  bool has_background() const { return has_background_; }

  // For the holder of the baton. Has the progress thread pass on what Health could not yet tell the
  // peers, since the program may not call again for a long time.
  void mind_backlog() noexcept;

 private:
  bool try_take_baton() { return !baton_.exchange(true); }
  void return_baton();
  // Returns the baton.
  void see_through(Operation& call) noexcept;
  void run_through_queue(Operation& operation) noexcept;
  // A wait that is not `fresh` goes on from a pause, and does not spin again.
  bool await_until(Operation& operation, Deadline until, bool fresh) noexcept;
  bool asked_to_stop() const noexcept;
  void enqueue(Operation& operation);
  void start_progress_thread();
  void run_in_background();
  void clear_backlog() noexcept;

  template <typename Done>
  bool drive_until(Done done, bool background, Deadline until = Deadline::max());
  void admit_queued();
  void admit(Operation& operation);
  bool advance_all();
  void finish(Operation& operation);
  Deadline inspect_all();
  void fail_all() noexcept;

  const Mesh& mesh_;
  const bool has_background_;
  Health& health_;
  const std::function<bool()> interrupted_;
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
  bool backlog_ = false;
  bool stopping_ = false;
  std::thread progress_thread_;
};

}  // namespace ringfold::detail
