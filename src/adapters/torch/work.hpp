#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "adapters/torch/interpreter.hpp"
#include "adapters/torch/job.hpp"

namespace ringfold::pytorch {

// What a call is known by.
struct Ticket {
  int rank;
  std::uint64_t sequence;
};

// What all calls in flight share: one outcome, which reaches both wait() and the future.
class Work : public c10d::Work {
 public:
  Work(const Job& job, Ticket ticket);

  bool isCompleted() override { return settle(Deadline{}); }
  // A call that outlasts `timeout` goes on.
  bool wait(std::chrono::milliseconds timeout) override;
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  std::uint64_t getSequencenumber() const override { return sequence_; }

  // Waits for the outcome, and returns whether there is one. If the wait is interrupted, it ends
  // the call by aborting its group, and leaves the exception to throw_if_interrupted().
  virtual bool settle(Deadline until) = 0;

  // Somebody now waits for it with no limit of their own. A message may be posted long before that.
  virtual void start_clock() {}

  // The outcome is known from the start of complete(), and the work is finished at its end.
  bool has_outcome() const { return has_outcome_; }
  bool is_finished() const { return finished_; }

 protected:
  // Only the first call counts. The future's callbacks run inside it.
  void complete(const std::exception_ptr& failure);

  [[noreturn]] void fail_for_time(std::chrono::milliseconds timeout) const;

  // There is a future now, so the outcome must be found even if nobody waits. By default a thread
  // is started for that.
  virtual void watch();

  virtual void fulfil(c10::ivalue::Future& future);

 private:
  c10::intrusive_ptr<c10::ivalue::Future> make_future() const;

  const Tensors outputs_;
  const std::uint64_t sequence_;
  std::atomic<bool> has_outcome_{false};
  std::atomic<bool> finished_{false};
  // Under mutex_.
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

using WorkPtr = c10::intrusive_ptr<Work>;

// One work that stands for all of these, and has the first of their errors.
WorkPtr all_of(std::vector<WorkPtr> parts, Ticket ticket);

}  // namespace ringfold::pytorch
