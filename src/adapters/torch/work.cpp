#include "adapters/torch/work.hpp"

#include <ATen/record_function.h>

#include <algorithm>

#include "adapters/torch/errors.hpp"
#include "adapters/torch/process.hpp"

namespace ringfold::pytorch {
namespace {

class Watcher final : public Errand {
 public:
  explicit Watcher(WorkPtr work) : work_(std::move(work)) {}

  void run() override {
    constexpr std::chrono::milliseconds kBetweenLooks{250};
    while (!work_->settle(deadline_in(kBetweenLooks)) && Clock::now() < last_moment_.load()) {
    }
  }
  void wind_up(Deadline deadline) override { last_moment_ = deadline; }

 private:
  const WorkPtr work_;
  std::atomic<Deadline> last_moment_{Deadline::max()};
};

class Batch final : public Work {
 public:
  Batch(const Job& job, Ticket ticket, std::vector<WorkPtr> parts)
      : Work(job, ticket), parts_(std::move(parts)) {}

  bool settle(Deadline until) override {
    std::exception_ptr failure;
    for (const WorkPtr& part : parts_) {
      if (!part->settle(until)) return false;
      if (!failure) failure = part->exception();
    }
    complete(failure);
    return true;
  }

  void start_clock() override {
    for (const WorkPtr& part : parts_) part->start_clock();
  }

  // A device's part has its outcome before it has run.
  bool isCompleted() override {
    return std::ranges::all_of(parts_, [](const WorkPtr& part) { return part->isCompleted(); }) &&
           Work::isCompleted();
  }

  bool wait(std::chrono::milliseconds timeout) override {
    for (const WorkPtr& part : parts_) part->wait(timeout);
    return Work::wait(timeout);
  }

  void synchronize() override {
    for (const WorkPtr& part : parts_) part->synchronize();
    Work::synchronize();
  }

  void blockCurrentStream() override {
    for (const WorkPtr& part : parts_) part->blockCurrentStream();
  }

 private:
  void fulfil(c10::ivalue::Future& future) override {
    synchronize();
    Work::fulfil(future);
  }

  const std::vector<WorkPtr> parts_;
};

}  // namespace

Work::Work(const Job& job, Ticket ticket)
    : c10d::Work(ticket.rank, job.type, job.title,
                 at::hasCallbacks() ? std::optional(job.inputs) : std::nullopt),
      outputs_(job.outputs),
      sequence_(ticket.sequence) {}

bool Work::wait(std::chrono::milliseconds timeout) {
  if (!is_finished()) {
    const WithoutGil without_gil;
    if (timeout.count() <= 0) start_clock();
    const bool settled = settle(timeout.count() > 0 ? deadline_in(timeout) : Deadline::max());
    throw_if_interrupted();
    if (!settled) fail_for_time(timeout);
  }
  if (const std::exception_ptr failure = exception()) std::rethrow_exception(failure);
  synchronize();
  return true;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  std::unique_lock lock(mutex_);
  if (future_) return future_;
  const auto future = future_ = make_future();
  const bool known = has_outcome_;
  lock.unlock();
  if (known) {
    fulfil(*future);
  } else {
    start_clock();
    watch();
  }
  return future;
}

void Work::complete(const std::exception_ptr& failure) {
  std::unique_lock lock(mutex_);
  if (has_outcome_) return;
  exception_ = failure;
  has_outcome_ = true;
  const auto future = future_;
  lock.unlock();
  try {
    if (future) fulfil(*future);
  } catch (const std::exception& error) {
    TORCH_WARN("ringfold: a callback of a future raised: ", error.what());
  }
  finished_ = true;
  finish(failure);
}

void Work::fail_for_time(std::chrono::milliseconds timeout) const {
  fail("Operation timed out: ", c10d::opTypeToString(opType_), " has not finished in ",
       timeout.count(), " ms, and goes on (ringfold)");
}

void Work::watch() {
  if (!start_errand(std::make_shared<Watcher>(WorkPtr::reclaim_copy(this)))) {
    const WithoutGil without_gil;
    settle(Deadline::max());
  }
}

c10::intrusive_ptr<c10::ivalue::Future> Work::make_future() const {
  std::vector<c10::Device> devices;
  for (const Tensor& output : outputs_) {
    if (!output.is_cpu()) devices = {output.device()};
  }
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(devices));
}

void Work::fulfil(c10::ivalue::Future& future) {
  if (const std::exception_ptr failure = exception()) return future.setError(failure);
  future.markCompleted(c10::IValue(outputs_));
}

WorkPtr all_of(std::vector<WorkPtr> parts, Ticket ticket) {
  if (parts.size() == 1) return parts.front();
  Job whole{.type = c10d::OpType::COALESCED};
  for (const WorkPtr& part : parts) {
    for (Tensor& output : part->result()) whole.outputs.push_back(std::move(output));
  }
  return c10::make_intrusive<Batch>(whole, ticket, std::move(parts));
}

}  // namespace ringfold::pytorch
