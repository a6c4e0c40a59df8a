#include "adapters/torch/sequencer.hpp"

#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {

class Sequencer::QueuedWork final : public Work {
 public:
  QueuedWork(Job job, Ticket ticket, const CallOptions& options, Sequencer& sequencer)
      : Work(job, ticket),
        job_(std::move(job)),
        options_(options),
        sequencer_(sequencer.shared_from_this()) {}

  void run_job() {
    if (std::exchange(has_run_, true)) return;
    try {
      Communicator group = sequencer_->group();
      job_.run(group, options_);
    } catch (...) {
      failure_ = current_failure();
    }
    job_ = {};
  }

  void execute() {
    run_job();
    complete(failure_);
  }

  // How many calls had been queued before this one, and before its future was asked for.
  std::uint64_t place = 0;
  std::atomic<std::uint64_t> place_of_callbacks{0};

  bool settle(Deadline until) override {
    if (is_finished() || until == Deadline{}) return has_outcome();
    // A callback may wait for the call that it follows.
    return sequencer_->await(
        [&] { return is_finished() || (has_outcome() && sequencer_->has_turn()); }, until);
  }

 private:
  void watch() override { place_of_callbacks = sequencer_->queued_.load(); }

  Job job_;
  bool has_run_ = false;
  std::exception_ptr failure_;
  const CallOptions options_;
  const std::shared_ptr<Sequencer> sequencer_;
};

Communicator Sequencer::group() const {
  const std::lock_guard lock(mutex_);
  if (!group_) fail("ringfold: the process group has been destroyed");
  return group_;
}

WorkPtr Sequencer::submit(Job job, Ticket ticket, const CallOptions& options, bool async) {
  auto work = c10::make_intrusive<QueuedWork>(std::move(job), ticket, options, *this);
  Lock lock(mutex_);
  if (has_turn()) {
    if (completing_ != nullptr) run_jobs_before(completing_->place_of_callbacks, lock);
    lock.unlock();
    work->execute();
    return work;
  }
  const bool handed_over = async && hire_worker();
  work->place = queued_++;
  queue_.push_back(work);
  lock.unlock();
  if (handed_over) {
    worker_needed_.notify_one();
  } else {
    work->settle(Deadline::max());
  }
  return work;
}

void Sequencer::skip_turn() {
  Lock lock(mutex_);
  const bool busy = !turn_is_free() || !queue_.empty();
  lock.unlock();
  submit({.body = [](Communicator& group, const CallOptions&) { group.skip(); }}, {}, {}, busy);
}

bool Sequencer::drain(Deadline until) {
  return await([&] { return queue_.empty() && (turn_is_free() || has_turn()); }, until);
}

void Sequencer::abort(std::string_view reason) {
  Lock lock(mutex_);
  Communicator group = group_;
  lock.unlock();
  if (group) group.abort(reason);
}

void Sequencer::dismiss_worker() {
  const std::lock_guard lock(mutex_);
  dismissed_ = true;
  worker_needed_.notify_one();
}

void Sequencer::release_group() {
  Communicator closes_when_unlocked;
  const std::lock_guard lock(mutex_);
  std::swap(group_, closes_when_unlocked);
}

void Sequencer::run() {
  Lock lock(mutex_);
  while (!dismissed_ || !queue_.empty()) {
    if (!queue_.empty() && turn_is_free()) {
      run_oldest(lock);
    } else {
      worker_needed_.wait(lock);
    }
  }
}

void Sequencer::wind_up(Deadline deadline) {
  dismiss_worker();
  if (!drain(deadline)) abort("it is exiting, and a call that it never waited for is unfinished");
}

bool Sequencer::hire_worker() {
  if (!has_worker_ && !dismissed_) has_worker_ = start_errand(shared_from_this());
  return has_worker_ && !dismissed_;
}

void Sequencer::run_oldest(Lock& lock) {
  WorkPtr work = std::move(queue_.front());
  queue_.pop_front();
  auto& queued = static_cast<QueuedWork&>(*work);
  const QueuedWork* outer_work = std::exchange(completing_, &queued);
  const std::thread::id outer_turn = std::exchange(turn_, std::this_thread::get_id());
  lock.unlock();
  queued.execute();
  completing_ = outer_work;
  // Dropping a tensor may need the GIL.
  work.reset();
  lock.lock();
  turn_ = outer_turn;
  call_ended_.notify_all();
  if (!queue_.empty() || dismissed_) worker_needed_.notify_one();
}

// They stay in the queue, since their own callbacks come after the present one.
void Sequencer::run_jobs_before(std::uint64_t place, Lock& lock) {
  for (std::size_t i = 0; i < queue_.size(); ++i) {
    auto& work = static_cast<QueuedWork&>(*queue_[i]);
    if (work.place >= place) return;
    lock.unlock();
    work.run_job();
    lock.lock();
  }
}

bool Sequencer::await(c10::function_ref<bool()> done, Deadline until) {
  Lock lock(mutex_);
  for (bool aborted = false; !done();) {
    // A call that this thread ran could not be left at the deadline, but nobody else can run one
    // while this thread has the turn.
    if (!queue_.empty() && (has_turn() || (turn_is_free() && until == Deadline::max()))) {
      run_oldest(lock);
      continue;
    }
    if (has_turn() || Clock::now() >= until) return false;
    const Deadline next_check = std::min(until, deadline_in(kBetweenSignalChecks));
    if (call_ended_.wait_until(lock, next_check) == std::cv_status::timeout && !aborted) {
      lock.unlock();
      aborted = interrupted();
      if (aborted) abort("it was interrupted");
      lock.lock();
    }
  }
  return true;
}

}  // namespace ringfold::pytorch
