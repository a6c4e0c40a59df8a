#include "engine/driver.hpp"

#include "base/errors.hpp"
#include "base/system.hpp"
#include "engine/group.hpp"
#include "engine/health/health.hpp"
#include "engine/mesh/mesh.hpp"
#include "engine/settings/settings.hpp"

namespace ringfold::detail {
namespace {

// A call that keeps moving must not hide the deadline of one that does not.
constexpr unsigned kBusyRoundsBetweenInspections = 1024;

constexpr std::chrono::milliseconds kBetweenInterruptions{50};
constexpr std::chrono::milliseconds kBetweenDeliveries{100};

// A caller that waits in slices is blocked between them too.
constexpr std::chrono::milliseconds kBetweenSlices{100};

bool has_passed(Deadline time) { return time != Deadline::max() && Clock::now() >= time; }

}  // namespace

Driver::Driver(const Mesh& mesh, Health& health, const Settings& settings)
    : mesh_(mesh),
      has_background_(mesh.works_in_background()),
      health_(health),
      interrupted_(settings.interrupted),
      waiter_(mesh, settings.keep_moving) {}

Driver::~Driver() {
  if (!progress_thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  progress_thread_.join();
}

template <typename Done>
inline bool Driver::drive_until(Done done, bool background, Deadline until) {
  for (unsigned busy_rounds = 0;;) {
    if (attention_.load(std::memory_order_relaxed)) [[unlikely]] {
      admit_queued();
    }
    const bool moved = advance_all();
    if (done()) return true;
    try {
      if (moved) {
        waiter_.reset();
        if (++busy_rounds % kBusyRoundsBetweenInspections == 0) {
          health_.glance();
          inspect_all();
          if (has_passed(until)) return done();
        }
      } else if (!waiter_.pause(background)) {
        if (has_passed(until)) return done();
        waiter_.sleep([&] {
          if (!advance_all() && !attention_.load()) return std::min(inspect_all(), until);
          waiter_.reset();
          return Deadline{};
        });
      }
    } catch (...) {
      fail_all();
    }
  }
}

void Driver::run(CollectiveOperation& operation) noexcept {
  if (!try_take_baton()) [[unlikely]] {
    return run_through_queue(operation);
  }
  const bool alone =
      active_ == nullptr && !attention_.load(std::memory_order_relaxed) && !health_.has_excuse();
  // Calls that were made earlier go first.
  if (!alone) admit_queued();
  if (!alone || operation.group->advance(operation, waiter_.patience()) != Progress::finished) {
    return see_through(operation);
  }
  return_baton();
}

void Driver::run(Operation& operation) noexcept {
  if (!try_take_baton()) return run_through_queue(operation);
  if (attention_.load(std::memory_order_relaxed)) admit_queued();
  see_through(operation);
}

[[gnu::noinline]] void Driver::see_through(Operation& call) noexcept {
  call.blocks_until.store(Deadline::max(), std::memory_order_relaxed);
  admit(call);
  waiter_.reset();
  const Deadline until = interrupted_ ? Clock::now() + kBetweenInterruptions : Deadline::max();
  if (drive_until([&] { return call.done.load(std::memory_order_relaxed); }, false, until)) {
    return return_baton();
  }
  // The question is asked without the baton, so from here on another thread may finish the call.
  call.queued = true;
  ++outstanding_;
  return_baton();
  wait(call, Deadline::max());
}

[[gnu::noinline]] void Driver::run_through_queue(Operation& operation) noexcept {
  {
    const std::lock_guard lock(mutex_);
    enqueue(operation);
  }
  if (operation.kind == Operation::Kind::chore) return await(operation);
  wait(operation, Deadline::max());
}

void Driver::exclusively(const std::function<void()>& chore) noexcept {
  Chore operation(chore);
  run_through_queue(operation);
}

void Driver::start_progress_thread() {
  if (has_background_ && !progress_thread_.joinable()) {
    progress_thread_ = start_thread("ringfold", [this] { run_in_background(); });
  }
}

void Driver::mind_backlog() noexcept try {
  if (!health_.has_backlog()) return;
  const std::lock_guard lock(mutex_);
  start_progress_thread();
  backlog_ = true;
  changed_.notify_all();
} catch (const std::exception&) {
  // Without the thread, the news goes when this rank next waits.
}

void Driver::clear_backlog() noexcept {
  try {
    health_.look_around();
    mind_backlog();
  } catch (const std::exception&) {
    // The next call meets the same trouble, and has a caller to tell.
  }
}

void Driver::submit(Operation& operation) {
  {
    const std::lock_guard lock(mutex_);
    start_progress_thread();
    enqueue(operation);
  }
  changed_.notify_all();
}

void Driver::lend_a_hand() noexcept {
  constexpr int kRounds = 64;
  constexpr std::chrono::milliseconds kBetweenInspections{1};
  if (has_background_ || !try_take_baton()) return;
  admit_queued();
  try {
    for (int round = 0; round < kRounds; ++round) {
      const bool pumped = waiter_.pump();
      if (!advance_all() && !pumped) break;
    }
    if (const Deadline now = Clock::now(); now >= next_inspection_) {
      next_inspection_ = now + kBetweenInspections;
      mesh_.notice_departures();
      advance_all();
      inspect_all();
    }
  } catch (...) {
    fail_all();
  }
  return_baton();
}

void Driver::exclusively_or_throw(const std::function<void()>& chore) {
  std::exception_ptr error;
  exclusively([&] {
    try {
      chore();
    } catch (...) {
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

void Driver::enqueue(Operation& operation) {
  operation.queued = true;
  queue_.push(operation);
  ++outstanding_;
  attention_.store(true);
  waiter_.wake();
}

bool Driver::wait(Operation& call, Deadline until) noexcept {
  call.blocks_until.store(deadline_after(kBetweenSlices, until), std::memory_order_relaxed);
  if (!interrupted_) return await_until(call, until, true);
  for (bool fresh = true;; fresh = false) {
    if (await_until(call, std::min(until, Clock::now() + kBetweenInterruptions), fresh))
      return true;
    if (asked_to_stop()) {
      call.group->abort("it was interrupted");
      await(call);
      return true;
    }
    if (has_passed(until)) return false;
  }
}

bool Driver::asked_to_stop() const noexcept {
  try {
    return interrupted_();
  } catch (...) {
    return true;
  }
}

bool Driver::await_until(Operation& operation, Deadline until, bool fresh) noexcept {
  const auto done = [&] { return operation.done.load(std::memory_order_acquire); };
  if (done()) return true;
  std::unique_lock lock(mutex_);
  // The progress thread steps aside: this thread has nothing better to do, and is spared a wake-up.
  ++waiting_callers_;
  while (!done() && !has_passed(until)) {
    if (try_take_baton()) {
      lock.unlock();
      if (fresh) waiter_.reset();
      drive_until(done, false, until);
      return_baton();
      lock.lock();
    } else {
      attention_.store(true);
      waiter_.wake();
      changed_.wait_until(lock, until);
    }
  }
  if (--waiting_callers_ == 0 && outstanding_ != 0) changed_.notify_all();
  return done();
}

void Driver::run_in_background() {
  const auto needed = [this] { return outstanding_ != 0 && waiting_callers_ == 0; };
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (needed() && try_take_baton()) {
      lock.unlock();
      waiter_.reset();
      drive_until([&] { return !needed(); }, true);
      return_baton();
      lock.lock();
    } else if (!backlog_) {
      changed_.wait(lock);
    } else if (changed_.wait_for(lock, kBetweenDeliveries) == std::cv_status::timeout &&
               try_take_baton()) {
      backlog_ = false;
      lock.unlock();
      clear_backlog();
      return_baton();
      lock.lock();
    }
  }
}

inline void Driver::return_baton() {
  // Whoever failed to take the baton had raised the count first, so one of us sees the other.
  baton_.store(false);
  if (outstanding_.load() != 0) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }
}

void Driver::admit_queued() {
  OperationQueue taken;
  {
    const std::lock_guard lock(mutex_);
    attention_.store(false, std::memory_order_relaxed);
    std::swap(taken, queue_);
  }
  while (!taken.empty()) admit(taken.pop());
}

inline void Driver::admit(Operation& operation) {
  if (operation.kind == Operation::Kind::chore) [[unlikely]] {
    static_cast<Chore&>(operation).run();
    return finish(operation);
  }
  Group& group = *operation.group;
  if (!std::exchange(group.listed, true)) group.next_listed = std::exchange(active_, &group);
  group.admit(operation);
}

inline bool Driver::advance_all() {
  bool moved = false;
  for (Group** place = &active_; *place != nullptr;) {
    Group& group = **place;
    moved |= group.advance_all();
    OperationQueue finished = std::exchange(group.finished, {});
    if (group.idle()) {
      group.listed = false;
      *place = group.next_listed;
    } else {
      place = &group.next_listed;
    }
    // The group may be destroyed as soon as its last call is done.
    while (!finished.empty()) finish(finished.pop());
  }
  return moved;
}

inline void Driver::finish(Operation& operation) {
  if (!operation.queued) [[likely]] {
    operation.done.store(true, std::memory_order_relaxed);
    return;
  }
  const std::lock_guard lock(mutex_);
  --outstanding_;
  // Its owner may free it from here on.
  operation.done.store(true, std::memory_order_release);
  if (waiting_callers_ != 0) changed_.notify_all();
}

// A transport has failed as a whole.
void Driver::fail_all() noexcept {
  for (Group* group = active_; group != nullptr; group = group->next_listed) {
    group->fail_with_current_error();
  }
}

Deadline Driver::inspect_all() {
  health_.listen();
  const Deadline now = Clock::now();
  Deadline next = Deadline::max();
  for (Group* group = active_; group != nullptr; group = group->next_listed) {
    next = std::min(next, group->inspect(now));
  }
  return next;
}

}  // namespace ringfold::detail
