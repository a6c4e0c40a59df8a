#include "engine/group.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "engine/departures.hpp"
#include "engine/device_monitor.hpp"
#include "engine/device_runner.hpp"
#include "engine/inquest.hpp"
#include "engine/shrinking.hpp"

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
      postbox_(roster_, transferred_) {
  std::list<Group*> entry{this};
  entry_ = entry.begin();
  runtime_->driver.exclusively_or_throw([&] {
    roster_.open_news();
    runtime_->groups.splice(runtime_->groups.end(), entry);
  });
}

std::shared_ptr<Group> Group::make(std::shared_ptr<Runtime> runtime, GroupId id, std::string name,
                                   std::vector<int> members, int rank) {
  // A forked child leaves it alone: it is still the parent's.
  return {new Group(std::move(runtime), id, std::move(name), std::move(members), rank),
          [](Group* group) {
            if (!group->inherited()) delete group;
          }};
}

Group::~Group() {
  if (owned_device_) detach_device();
  // Sends whose requests were dropped are the only calls that can be left.
  runtime_->driver.exclusively([this] {
    using After = Farewell::After;
    const After after = shrank_ ? After::shrinking : failure_ ? After::failure : After::success;
    if (!failure_) stop(Error(ErrorCode::aborted, "the group is closed"));
    runtime_->groups.erase(entry_);
    try {
      runtime_->health.close({roster_.id, collectives_.last_finished(), after}, roster_.members);
      // Unless the context ends with this group.
      if (runtime_.use_count() > 1) runtime_->driver.mind_backlog();
    } catch (const std::exception& error) {
      runtime_->log(LogLevel::info, "group {} ends without a farewell: {}", roster_.name,
                    error.what());
    }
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
  if (operation.kind == Operation::Kind::collective) queue_.push(operation);
  try {
    if (operation.kind == Operation::Kind::transfer) admit(static_cast<Transfer&>(operation));
    if (operation.kind == Operation::Kind::shrinking) {
      begin_shrinking(static_cast<Shrinking&>(operation));
    }
    if (!failure_) runtime_->health.retract_excuse();
  } catch (...) {
    fail_with_current_error();
  }
}

void Group::admit(Transfer& transfer) {
  transfer.token = roster_.recorder.begin_transfer(record_of(transfer));
  try {
    // A small send waits for nothing, and so would hear of no trouble.
    if (!failure_ && transfer.sends && transfer.peer != roster_.rank) {
      Health& health = runtime_->health;
      health.glance();
      if (runtime_->mesh.is_gone(roster_.members[transfer.peer])) health.listen();
      heed_failures();
    }
    if (!failure_) return postbox_.post(transfer);
  } catch (...) {
    fail_with_current_error();
  }
  if (transfer.error != nullptr) return;
  transfer.error = &*failure_;
  transferred_.push(transfer);
}

FlightRecorder::TransferRecord Group::record_of(const Transfer& transfer) const {
  return {transfer.sends, transfer.peer == kAnySource ? kAnySource : roster_.members[transfer.peer],
          transfer.label};
}

void Group::retire(Transfer& transfer) noexcept {
  std::string_view outcome = transfer.refusal ? "refused" : "failed";
  if (transfer.error == nullptr) outcome = transfer.withdrawn ? "withdrawn" : "done";
  roster_.recorder.end_transfer(transfer.token, record_of(transfer), outcome);
  if (transfer.error == nullptr && !transfer.withdrawn) tally(transfer.result);
  transfer.copy = std::vector<std::byte>();
  finished.push(transfer);
}

bool Group::advance_all() noexcept {
  bool moved = !finished.empty();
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
  for (; !transferred_.empty(); moved = true) retire(static_cast<Transfer&>(transferred_.pop()));
  return moved;
}

Deadline Group::inspect(Deadline now) noexcept {
  try {
    if (shrinking_ != nullptr) {
      const Deadline next = shrinking_->inspect(now);
      if (!shrinking_->agreed()) return next;
      runtime_->driver.mind_backlog();
      end_shrinking(nullptr);
      return next;
    }
    if (!failure_) heed_failures();
    if (failure_ || !transferred_.empty()) return {};
    const Deadline next = postbox_.idle() ? Deadline::max() : postbox_.watch(now);
    return queue_.empty() ? next : std::min(next, watch_collective(now));
  } catch (...) {
    fail_with_current_error();
    return {};
  }
}

Stall::Wait Group::collective_wait(std::span<const int> awaited) const {
  const Signature& call = collectives_.signature();
  return {.kind = WaitKind::host_collective,
          .peers = awaited,
          .timeout = static_cast<CollectiveOperation&>(queue_.front()).call.timeout,
          .call = [&call] { return describe(call); },
          .signature = &call,
          .number = collectives_.call_number()};
}

Deadline Group::watch_collective(Deadline now) {
  if (!collectives_.running()) return {};
  const std::vector<int> awaited = collectives_.awaited_peers();
  if (awaited.empty()) return {};
  if (stall_.is_long(now)) {
    heed_timeouts(roster_, collectives_.call_number(), awaited);
    look_for_strays(roster_, collectives_.signature());
    compare_calls(roster_, awaited, collectives_.signature(), now);
  }
  return stall_.watch(roster_, collective_wait(awaited), now);
}

void Group::testify(Answer& answer) {
  if (answer.group == roster_.id) answer.history = roster_.recorder.history();
  if (shrinking_ != nullptr) answer.waits.push_back(shrinking_->report());
  if (failure_) return;
  if (collectives_.running() && !queue_.empty()) {
    const std::vector<int> awaited = collectives_.awaited_peers();
    answer.waits.push_back(
        stall_.report(roster_, collective_wait(awaited), queue_.blocks_a_thread()));
  }
  postbox_.report_waits(answer.waits);
  if (monitor_) monitor_->testify(answer);
}

}  // namespace ringfold::detail
