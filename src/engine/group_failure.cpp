// How a group ends: by a fault here, by word from another rank, or by shrinking.

#include <algorithm>

#include "base/digest.hpp"
#include "base/errors.hpp"
#include "bootstrap/mpi.hpp"
#include "engine/departures.hpp"
#include "engine/device_monitor.hpp"
#include "engine/device_runner.hpp"
#include "engine/group.hpp"
#include "engine/inquest.hpp"
#include "engine/shrinking.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kCallsLogged = 8;
constexpr std::chrono::milliseconds kBetweenChecks{20};

ToldFailure current_failure(Roster& roster) {
  try {
    try {
      throw;
    } catch (const Disagreement& disagreement) {
      return hold_inquest(roster, disagreement);
    }
  } catch (const ToldFailure& told) {
    return told;
  } catch (...) {
    return {current_error(), kNoCall};
  }
}

// What led up to a timeout or a mismatch is the first thing that a user needs.
void log_last_calls(const Runtime& runtime, const std::string& group, ErrorCode code) {
  const bool puzzling = code == ErrorCode::timeout || code == ErrorCode::mismatch;
  const LogLevel level = puzzling ? LogLevel::warn : LogLevel::info;
  if (runtime.log.level() < level) return;
  const std::vector<std::string> calls = runtime.recent_calls();
  if (calls.empty()) return;
  std::string lines;
  for (std::size_t i = calls.size() - std::min(calls.size(), kCallsLogged); i < calls.size(); ++i) {
    lines += "\n  " + calls[i];
  }
  runtime.log(level, "group {} has failed ({}); this rank's last calls were:{}", group,
              to_string(code), lines);
}

}  // namespace

void Group::abort(std::string_view reason) {
  const int self = roster_.world_rank();
  const Error error(ErrorCode::aborted,
                    fmt::format("rank {} aborted group {}{}{}", self, roster_.name,
                                reason.empty() ? "" : ": ", reason),
                    self);
  const AbortScope from_any_thread;
  runtime_->driver.exclusively([&] {
    fail(error, 0);
    if (shrinking_ != nullptr) end_shrinking(&error);
  });
}

void Group::end_with(const Error& error) noexcept {
  runtime_->driver.exclusively([&] { fail(error, kNoCall); });
}

void Group::heed_failures() {
  detail::heed_failures(roster_, collectives_.running() ? collectives_.call_number() : kNoCall);
}

void Group::check_with_peers() {
  // Kernels have a watch of their own, and a result that one has delivered stays good.
  if (failed() || device() != nullptr || !runtime_->driver.has_background()) return;
  // It takes the baton from whichever thread is at work.
  const Deadline now = Clock::now();
  if (now < next_check_.load(std::memory_order_relaxed)) return;
  next_check_.store(now + kBetweenChecks, std::memory_order_relaxed);
  runtime_->driver.exclusively([this] {
    // It may have begun to shrink meanwhile.
    if (failure_) return;
    try {
      runtime_->health.look_around();
      detail::heed_failures(roster_, collectives_.last_finished() + 1);
    } catch (...) {
      fail_with_current_error();
    }
  });
}

void Group::fail_with_current_error() noexcept {
  if (failure_ && shrinking_ == nullptr) return;
  const ToldFailure failure = current_failure(roster_);
  fail(failure, failure.from_call);
  if (shrinking_ != nullptr) end_shrinking(&failure);
}

void Group::fail(const Error& error, std::uint64_t from_call) noexcept {
  if (failure_) return;
  stop(error);
  roster_.recorder.note_failure(error);
  if (error.code() == ErrorCode::timeout) note_timeout();
  try {
    const int self = roster_.world_rank();
    const bool speaks_for_itself =
        error.culprit() != Error::kNoRank || error.code() == ErrorCode::timeout;
    const Error told =
        speaks_for_itself ? error
                          : Error(ErrorCode::peer_failed,
                                  fmt::format("rank {} (on {}) failed: {}", self,
                                              runtime_->mesh.members[self].host_name, error.what()),
                                  self);
    // The others may still be in a call that was refused here, which has an earlier number.
    from_call = std::min(from_call, collectives_.last_finished() + 1);
    runtime_->health.tell_failure({roster_.id, from_call, told}, roster_.members,
                                  roster_.news().failures.empty());
    runtime_->driver.mind_backlog();
    log_last_calls(*runtime_, roster_.name, error.code());
  } catch (const std::exception& untold) {
    runtime_->log(LogLevel::warn, "could not tell the other ranks of a failure: {}", untold.what());
  }
}

void Group::stop(const Error& error) noexcept {
  failure_ = error;
  failed_.store(true, std::memory_order_release);
  if (monitor_) monitor_->stop();
  roster_.close_channels();
  postbox_.fail_all(*failure_);
}

std::shared_ptr<Group> Group::shrink(const ShrinkOptions& options,
                                     std::chrono::milliseconds timeout) {
  const std::lock_guard one_at_a_time(shrinks_mutex_);
  const std::uint64_t round = ++shrinks_;
  Shrinking shrinking(*this, roster_, round, options, timeout);
  runtime_->driver.run(shrinking);
  const std::vector<int>& survivors = shrinking.survivors();
  if (!std::ranges::binary_search(survivors, roster_.rank)) throw Error(*shrinking.error);

  // Were two ranks ever to differ on the survivors, their calls would not meet.
  std::uint64_t digest = mix(mix(1, roster_.id), round);
  std::vector<int> members;
  for (const int rank : survivors) {
    digest = mix(digest, rank);
    members.push_back(roster_.members[rank]);
  }
  const auto rank = std::ranges::find(members, roster_.world_rank()) - members.begin();
  const std::string name =
      roster_.name + (round == 1 ? "/shrunk" : fmt::format("/shrunk#{}", round));
  auto rest =
      make(runtime_, group_id_from(digest), name, std::move(members), static_cast<int>(rank));

  // A rank may withdraw when it is too late to leave it out, and must not be waited for.
  if (shrinking.error != nullptr) {
    rest->end_with(*shrinking.error);
    throw Error(*shrinking.error);
  }
  for (const int member : survivors) {
    if (!shrinking.has_withdrawn(member)) continue;
    runtime_->driver.exclusively([&] {
      try {
        runtime_->health.note_farewell(roster_.members[member], {.group = rest->roster_.id});
      } catch (...) {
        rest->fail_with_current_error();
      }
    });
  }
  return rest;
}

void Group::begin_shrinking(Shrinking& shrinking) {
  shrinking_ = &shrinking;
  const int self = roster_.world_rank();
  fail({ErrorCode::aborted, fmt::format("rank {} began to shrink group {}", self, roster_.name),
        self},
       kNoCall);
  runtime_->health.retract_excuse();
}

void Group::end_shrinking(const Error* error) noexcept {
  if (error != nullptr) shrinking_->withdraw(*error);
  shrank_ |= error == nullptr;
  finished.push(*std::exchange(shrinking_, nullptr));
}

void Group::check() {
  if (!failed() && device() != nullptr && monitor_->faulted()) {
    runtime_->driver.exclusively([this] { tend_device(true); });
  }
  if (failed()) throw Error(*failure_);
}

void Group::check_thoroughly() {
  check_with_peers();
  check();
  if (device() == nullptr) return;
  try {
    device()->backend().check_device();
  } catch (...) {
    end_with(current_error());
    check();
  }
}

void Group::count_refusal() noexcept {
  refusals_.fetch_add(1, std::memory_order_relaxed);
  if (device() == nullptr || failed()) return;
  try {
    device()->count_refusal();
  } catch (...) {
    end_with(current_error());
  }
}

}  // namespace ringfold::detail
