#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/copy_tuner.hpp"
#include "engine/executor.hpp"
#include "engine/operation.hpp"
#include "engine/runtime.hpp"
#include "engine/selector.hpp"

namespace ringfold::detail {

// What stands behind a Communicator: its channels, its cached programs, and the call that it is
// running. It runs its calls one at a time, in order.
class Group {
 public:
  // `members` gives each rank's number in the world.
  Group(std::shared_ptr<Runtime> runtime, GroupId id, std::string name, std::vector<int> members,
        int rank);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  // From any thread.
  int rank() const { return rank_; }
  int size() const { return layout_.ranks; }
  Runtime& runtime() const { return *runtime_; }
  const Selector& selector() const { return selector_; }
  Statistics statistics() const;
  void abort(std::string_view reason);

  // A refused call still takes a number. Otherwise, if one rank alone was refused and went on, its
  // next call would be summed with the others' present one.
  void count_refusal() { refusals_.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t refusals() const { return refusals_.load(std::memory_order_relaxed); }

  // The rest is for the holder of the driver's baton.

  // Works on the group's oldest call. When that is finished, its report or error has been filled
  // in. For `patience`, see Executor::start().
  Progress advance(Operation& operation, unsigned patience) noexcept;

  // Fails the running call if a rank that it waits for is gone, disagrees or is out of time.
  // Returns when to look again at the latest.
  Deadline inspect(Deadline now) noexcept;

  void fail_with_current_error() noexcept;

  OperationQueue calls;
  Group* next_active = nullptr;

 private:
  struct Stall {
    // The value of `moves_` since which nothing has happened.
    std::uint64_t moves = 0;
    Deadline since;
    Deadline next_warning;
    std::set<int> told;
    bool saw_gone = false;
  };

  Progress start(const Call& call, unsigned patience);
  void prepare(const Signature& wanted);
  Program& make_program(std::uint8_t algorithm);
  Port open_port(int rank, int channel);
  void conclude(CallReport& report);
  void heed_news();
  Deadline watch_stall(Deadline now);
  void fail(const Error& error, std::uint64_t from_call) noexcept;
  void stop(const Error& error) noexcept;

  std::shared_ptr<Runtime> runtime_;
  GroupId id_;
  std::string name_;
  std::vector<int> members_;
  int rank_;
  Layout layout_;
  std::string_view transports_;
  Selector selector_;
  CopyTuner copy_tuner_;

  std::map<std::pair<int, int>, std::unique_ptr<transport::Channel>> channels_;
  // By algorithm; null until first used.
  std::vector<std::unique_ptr<Program>> programs_;
  Executor executor_;
  // A small call that is like the one before finds the executor ready for it.
  Signature prepared_for_;
  std::string_view algorithm_name_;
  std::uint64_t bound_bytes_ = 0;
  std::uint64_t calls_started_ = 0;
  std::uint64_t call_number_ = 0;
  std::uint64_t last_concluded_ = 0;
  bool running_ = false;
  bool timed_ = false;
  std::uint64_t moves_ = 0;
  Stall stall_;
  std::optional<Error> failure_;

  std::atomic<std::uint64_t> refusals_{0};
  std::atomic<std::uint64_t> total_calls_{0};
  std::atomic<std::uint64_t> total_sent_{0};
  std::atomic<std::uint64_t> total_bound_{0};
};

}  // namespace ringfold::detail
