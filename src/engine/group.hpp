#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "engine/collective_runner.hpp"
#include "engine/postbox.hpp"
#include "engine/runtime.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {

class DeviceMonitor;
class DeviceRunner;
class Shrinking;

// What stands behind a Communicator: its calls in flight, and the failure that ends them all.
// Collectives run one at a time, in order; sends and receives run beside them, and so do device
// calls.
class Group {
 public:
  // `members` gives each rank's number in the world.
  static std::shared_ptr<Group> make(std::shared_ptr<Runtime> runtime, GroupId id, std::string name,
                                     std::vector<int> members, int rank);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  // From any thread.
  const Roster& roster() const { return roster_; }
  // This is a forked child's copy, of which nothing but the roster may be used.
  bool inherited() const { return birthplace_.is_elsewhere(); }
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }
  const Selector& selector() const { return collectives_.selector(); }
  Statistics statistics() const;
  void abort(std::string_view reason);
  // Fails the group, and tells its other ranks.
  void end_with(const Error& error) noexcept;
  std::shared_ptr<Group> shrink(const ShrinkOptions& options, std::chrono::milliseconds timeout);
  // See Postbox::abandon().
  void abandon(std::unique_ptr<Transfer>& transfer) noexcept;
  // Counts this group's splits from 1.
  std::uint64_t count_split() { return ++splits_; }
  // Counts, from 1, its subgroups with one digest of ranks and name.
  std::uint64_t count_subgroup(std::uint64_t digest);

  // A refused call still takes a number. Otherwise, if one rank alone was refused and went on, its
  // next call would be summed with the others' present one.
  void count_refusal() noexcept;
  std::uint64_t refusals() const { return refusals_.load(std::memory_order_relaxed); }

  // Throws the group's failure, if it has one.
  void check();
  // As that, but also asks the device and the peers, which is too slow for the path of a call.
  void check_thoroughly();

  // Null until one is attached.
  DeviceRunner* device() const { return device_.load(std::memory_order_acquire); }
  void attach_device(std::unique_ptr<DeviceRunner> runner);
  // Any error but a refusal ends the group.
  CallReport launch(const std::function<CallReport(DeviceRunner&)>& enqueue);
  // What tend_device() is needed for: pumping, and an inspection.
  bool needs_proxy() const;
  bool device_troubled() const;

  // The rest is for the holder of the driver's baton.

  // Works on the oldest collective. An idle group's next one may begin here before it is admitted.
  // Once it is finished, its report or error is filled in. For `patience`, see Executor::start().
  Progress advance(CollectiveOperation& operation, unsigned patience) noexcept;

  void admit(Operation& operation) noexcept;
  // Returns whether anything moved. Calls that have ended are then in `finished`.
  bool advance_all() noexcept;
  bool idle() const { return queue_.empty() && postbox_.idle() && shrinking_ == nullptr; }

  // Fails the group if a rank that a call waits for is gone, disagrees or is out of time.
  // Returns when to look again at the latest.
  Deadline inspect(Deadline now) noexcept;

  // Pumps the proxy, and returns whether anything moved. If it `inspects`, it also fails the group
  // when a kernel has found a fault or waits in vain.
  bool tend_device(bool inspects) noexcept;

  void fail_with_current_error() noexcept;

  // Adds its waits, and its calls if it is the group asked about.
  void testify(Answer& answer);

  OperationQueue finished;
  // The driver's list of groups with calls.
  bool listed = false;
  Group* next_listed = nullptr;

 private:
  Group(std::shared_ptr<Runtime> runtime, GroupId id, std::string name, std::vector<int> members,
        int rank);

  void admit(Transfer& transfer);
  void retire(Transfer& transfer) noexcept;
  FlightRecorder::TransferRecord record_of(const Transfer& transfer) const;
  void tally(const CallReport& report);
  bool failed() const { return failed_.load(std::memory_order_acquire); }
  Statistics device_statistics() const;
  void detach_device() noexcept;
  void heed_failures();
  void check_with_peers();
  Stall::Wait collective_wait(std::span<const int> awaited) const;
  Deadline watch_collective(Deadline now);
  void begin_shrinking(Shrinking& shrinking);
  // Without an error, the ranks have agreed.
  void end_shrinking(const Error* error) noexcept;
  void fail(const Error& error, std::uint64_t from_call) noexcept;
  void stop(const Error& error) noexcept;

  const Birthplace birthplace_;
  std::shared_ptr<Runtime> runtime_;
  std::list<Group*>::iterator entry_;
  Roster roster_;
  CollectiveRunner collectives_;
  OperationQueue queue_;
  Stall stall_;
  OperationQueue transferred_;
  Postbox postbox_;
  std::optional<Error> failure_;
  // Publishes it.
  std::atomic<bool> failed_{false};

  Shrinking* shrinking_ = nullptr;
  bool shrank_ = false;
  std::mutex shrinks_mutex_;
  std::uint64_t shrinks_ = 0;

  std::unique_ptr<DeviceRunner> owned_device_;
  std::unique_ptr<DeviceMonitor> monitor_;
  // Publishes both.
  std::atomic<DeviceRunner*> device_{nullptr};

  std::atomic<Deadline> next_check_{};
  std::atomic<std::uint64_t> refusals_{0};
  std::atomic<std::uint64_t> splits_{0};
  std::mutex subgroups_mutex_;
  std::map<std::uint64_t, std::uint64_t> subgroups_;
  std::atomic<std::uint64_t> total_calls_{0};
  std::atomic<std::uint64_t> total_sent_{0};
  std::atomic<std::uint64_t> total_bound_{0};
};

}  // namespace ringfold::detail
