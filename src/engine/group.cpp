#include "engine/group.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "bootstrap/mpi.hpp"
#include "engine/device_monitor.hpp"
#include "engine/device_runner.hpp"

namespace ringfold::detail {
namespace {

// There is one writer at a time, so no locked instruction is needed.
void add(std::atomic<std::uint64_t>& total, std::uint64_t amount) {
  total.store(total.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

}  // namespace

Group::Group(std::shared_ptr<Runtime> runtime, GroupId id, std::string name,
             std::vector<int> members, int rank)
    : runtime_(std::move(runtime)),
      roster_(*runtime_, id, std::move(name), std::move(members), rank),
      collectives_(roster_),
      postbox_(roster_, transferred_) {}

Group::~Group() {
  if (owned_device_) detach_device();
  // Sends whose requests were dropped are the only calls that can be left.
  runtime_->driver.exclusively([this] {
    if (!failure_) stop(Error(ErrorCode::aborted, "the group is closed"), false);
    runtime_->health.forget(roster_.id);
  });
  for (const auto& send : postbox_.detached()) runtime_->driver.await(*send);
}

Statistics Group::statistics() const {
  Statistics totals = device_statistics();
  totals.calls += total_calls_.load(std::memory_order_relaxed);
  totals.sent_bytes += total_sent_.load(std::memory_order_relaxed);
  totals.bound_bytes += total_bound_.load(std::memory_order_relaxed);
  return totals;
}

std::uint64_t Group::count_subgroup(std::uint64_t digest) {
  const std::lock_guard lock(subgroups_mutex_);
  return ++subgroups_[digest];
}

void Group::abort(std::string_view reason) {
  const int self = roster_.world_rank();
  const Error error(ErrorCode::aborted,
                    fmt::format("rank {} aborted group {}{}{}", self, roster_.name,
                                reason.empty() ? "" : ": ", reason),
                    self);
  const AbortScope from_any_thread;
  runtime_->driver.exclusively([&] { fail(error, 0); });
}

void Group::abandon(std::unique_ptr<Transfer>& transfer) noexcept {
  runtime_->driver.exclusively([&] {
    try {
      postbox_.abandon(transfer);
    } catch (...) {
      fail_with_current_error();
    }
  });
}

inline void Group::tally(const CallReport& report) {
  add(total_calls_, 1);
  add(total_sent_, report.sent_bytes);
  add(total_bound_, report.bound_bytes);
}

Progress Group::advance(CollectiveOperation& operation, unsigned patience) noexcept {
  if (!failure_) [[likely]] {
    try {
      const Progress progress = collectives_.advance(operation.call, *operation.report, patience);
      if (progress != Progress::blocked) stall_.note_progress();
      if (progress == Progress::finished) tally(*operation.report);
      return progress;
    } catch (...) {
      fail_with_current_error();
    }
  }
  operation.error = &*failure_;
  return Progress::finished;
}

void Group::admit(Operation& operation) noexcept {
  if (operation.kind == Operation::Kind::collective) return queue_.push(operation);
  auto& transfer = static_cast<Transfer&>(operation);
  try {
    if (!failure_) return postbox_.post(transfer);
  } catch (...) {
    fail_with_current_error();
  }
  if (transfer.error != nullptr) return;
  transfer.error = &*failure_;
  transferred_.push(transfer);
}

bool Group::advance_all() noexcept {
  bool moved = false;
  if (!queue_.empty()) {
    const Progress progress = advance(static_cast<CollectiveOperation&>(queue_.front()), 0);
    if (progress == Progress::finished) finished.push(queue_.pop());
    moved = progress != Progress::blocked;
  }
  try {
    if (!postbox_.idle()) moved |= postbox_.advance();
  } catch (...) {
    fail_with_current_error();
  }
  for (; !transferred_.empty(); moved = true) {
    auto& transfer = static_cast<Transfer&>(transferred_.pop());
    if (transfer.error == nullptr && !transfer.withdrawn) tally(transfer.result);
    transfer.copy = std::vector<std::byte>();
    finished.push(transfer);
  }
  return moved;
}

Deadline Group::inspect(Deadline now) noexcept {
  try {
    if (!failure_) heed_failures();
    if (failure_ || !transferred_.empty()) return {};
    const Deadline next = postbox_.idle() ? Deadline::max() : postbox_.watch(now);
    return queue_.empty() ? next : std::min(next, watch_collective(now));
  } catch (...) {
    fail_with_current_error();
    return {};
  }
}

void Group::heed_failures() {
  const Health::News* news = runtime_->health.news_of(roster_.id);
  if (news == nullptr) return;
  for (const Health::Failure& failure : news->failures) {
    // A collective that the failed rank had finished can still finish here.
    const bool unharmed = collectives_.running() && collectives_.call_number() < failure.from_call;
    // Passed on, because this rank may leave before the first teller has reached the others.
    if (!unharmed) return fail(failure.error, failure.from_call);
  }
}

Deadline Group::watch_collective(Deadline now) {
  if (!collectives_.running()) return {};
  const Signature call = collectives_.signature();
  compare_with_stuck_peers(roster_, call);
  const std::vector<int> awaited = collectives_.awaited_peers();
  if (awaited.empty()) return {};
  const auto timeout = static_cast<CollectiveOperation&>(queue_.front()).call.timeout;
  const Deadline next =
      stall_.watch(roster_, {awaited, false, timeout, [&] { return describe(call); }}, now);
  stall_.tell_if_stuck(roster_, awaited, call, now);
  return next;
}

// The others may still be in a call that was refused here, which has an earlier number.
void Group::fail_with_current_error() noexcept {
  fail(current_error(), collectives_.last_finished() + 1);
}

void Group::fail(const Error& error, std::uint64_t from_call) noexcept {
  if (failure_) return;
  stop(error, true);
  if (error.code() == ErrorCode::timeout) note_timeout();
  try {
    const int self = roster_.world_rank();
    const bool speaks_for_itself =
        error.culprit() != Error::kNoRank || error.code() == ErrorCode::timeout;
    const Error told = speaks_for_itself
                           ? error
                           : Error(ErrorCode::peer_failed,
                                   fmt::format("rank {} failed: {}", self, error.what()), self);
    runtime_->health.tell_failure(roster_.id, roster_.members, {from_call, told});
  } catch (const std::exception& untold) {
    runtime_->log(LogLevel::warn, "could not tell the other ranks of a failure: {}", untold.what());
  }
}

void Group::stop(const Error& error, bool failed) noexcept {
  failure_ = error;
  failed_.store(true, std::memory_order_release);
  if (monitor_) monitor_->stop();
  roster_.close_channels(failed);
  postbox_.fail_all(*failure_);
}

}  // namespace ringfold::detail
