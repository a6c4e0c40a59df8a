#include "engine/stall.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "engine/departures.hpp"
#include "engine/inquiry.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

using namespace std::chrono_literals;

// A peer that is only late connects by itself when it sends.
constexpr Clock::duration kExpectAfter = 50ms;
constexpr Clock::duration kExpectAnyAfter = 500ms;
constexpr Clock::duration kLongAfter = 250ms;

// How long a rank is given to answer. One that waits does so within a millisecond, if it can run.
constexpr Clock::duration kVanishedGrace = 500ms;
constexpr Clock::duration kShortestGrace = 50ms;
constexpr Clock::duration kLongestGrace = 2s;

// Each question may cost a connection, which only a failure is worth.
constexpr std::size_t kMostAskedInPassing = 64;

// A waiting rank looks ten times a second.
constexpr Clock::duration kLongestGap = 1s;

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

// Time in which this process was suspended is not held against its peers.
void Stall::keep_time(Deadline now) {
  if (since_ == Deadline{}) {
    *this = {};
    since_ = now;
    next_warning_ = now + kFirstWarning;
  } else if (now - last_look_ > kLongestGap) {
    since_ += now - last_look_ - kLongestGap;
    next_warning_ += now - last_look_ - kLongestGap;
  }
  last_look_ = now;
}

bool Stall::is_long(Deadline now) const {
  return since_ != Deadline{} && now - since_ >= kLongAfter;
}

Deadline Stall::watch(Roster& roster, const Wait& wait, Deadline now) {
  keep_time(now);
  if (!watch_departures(roster, wait, now)) return {};
  const Deadline next = wait.needs_all() ? watch_vanished(roster, wait, now) : Deadline::max();
  return std::min(next, watch_lateness(roster, wait, now));
}

bool Stall::watch_departures(const Roster& roster, const Wait& wait, Deadline now) {
  const Mesh& mesh = roster.runtime.mesh;
  if (now - since_ >= (wait.any_will_do ? kExpectAnyAfter : kExpectAfter)) {
    const bool all = wait.needs_all() && is_long(now) && roster.runtime.health.job_is_small();
    for (const int peer : all ? std::span(roster.members) : wait.peers) {
      if (peer != mesh.rank) mesh.members[peer].link->expect();
    }
  }

  const bool numbered = wait.kind == WaitKind::host_collective;
  const auto left = [&](int peer) {
    return numbered ? mesh.is_gone(peer) : has_left(roster, peer, now);
  };
  const auto miss = [&](int peer) {
    // Its last messages may have come in only since this call last looked.
    if (std::exchange(saw_departure_, true)) blame_departure(roster, peer, wait.call());
    return false;
  };
  if (numbered) {
    if (const std::optional<int> deserter = find_deserter(roster, wait.number))
      return miss(*deserter);
  }
  const auto first = std::ranges::find_if(wait.peers, left);
  if (first == wait.peers.end() || (wait.any_will_do && !std::ranges::all_of(wait.peers, left))) {
    return true;
  }
  return miss(*first);
}

// A rank that has vanished may have finished its part first, but not if another has yet to begin.
Deadline Stall::watch_vanished(const Roster& roster, const Wait& wait, Deadline now) {
  if (now - since_ < kExpectAfter) return since_ + kExpectAfter;
  const std::optional<int> vanished = find_vanished(roster, wait.number);
  if (!vanished) return Deadline::max();
  if (now - vanished_inquiry_ > 2 * kVanishedGrace) vanished_inquiry_ = now;
  const Inquiry inquiry{wait.kind,         wait.signature, wait.peers,         since_,
                        vanished_inquiry_, kVanishedGrace, kMostAskedInPassing};
  if (!follow_waits(roster, inquiry, now).absence) return now + kExpectAfter;
  if (!std::exchange(saw_departure_, true)) return {};
  blame_departure(roster, *vanished, wait.call());
}

// The inquiry begins early, so that it has usually ended when its finding is due.
Deadline Stall::watch_lateness(Roster& roster, const Wait& wait, Deadline now) {
  const Deadline deadline = deadline_after(wait.timeout, since_);
  const bool warns = deadline - next_warning_ > 3 * kLongestGrace;
  const Deadline due = warns ? next_warning_ : deadline;
  const Clock::duration grace = std::clamp((due - since_) / 3, kShortestGrace, kLongestGrace);
  const Deadline began = std::max(due - grace - grace / 4, since_);
  if (now < began) return began;

  Finding finding;
  if (!wait.any_will_do || wait.peers.size() == 1) {
    const std::size_t most = warns ? kMostAskedInPassing : roster.runtime.mesh.members.size();
    finding = follow_waits(
        roster, {wait.kind, wait.signature, wait.peers, since_, began, grace, most}, now);
  }
  if (now < due) return due;
  if (!finding.settled && now < due + 2 * grace) return now + grace / 16;
  if (!warns) throw complaint(roster, wait, finding, now, ", which is the timeout");

  next_warning_ = now + kWarnEvery;
  // Ranks that are nearer to the late one speak for those that are far.
  if (finding.culprit != Error::kNoRank || wait.any_will_do || wait.peers.empty()) {
    const Error warning = complaint(roster, wait, finding, now, "");
    roster.runtime.log(LogLevel::warn, "{}", warning.what());
    roster.recorder.note_event("long wait", warning.what());
  }
  return now;
}

Error Stall::complaint(const Roster& roster, const Wait& wait, const Finding& finding, Deadline now,
                       std::string_view remark) const {
  const std::string waiter =
      fmt::format("rank {} in {} of group {}", roster.world_rank(), wait.call(), roster.name);
  const double waited = seconds(now - since_);
  if (finding.culprit == Error::kNoRank) {
    return {ErrorCode::timeout,
            fmt::format("no rank has sent anything for {} in {:.3g} s{}", waiter, waited, remark)};
  }
  return accuse(roster, ErrorCode::timeout, finding.culprit,
                fmt::format("has kept {} waiting for {:.3g} s{}{}", waiter, waited, remark,
                            finding.explanation));
}

WaitReport Stall::report(const Roster& roster, const Wait& wait, bool blocks) const {
  const double waited = since_ == Deadline{} ? 0 : seconds(Clock::now() - since_);
  WaitReport report{roster.id, wait.kind, blocks,
                    static_cast<std::uint32_t>(std::min(1e3 * waited, 4e9))};
  if (!wait.any_will_do || wait.peers.size() == 1) {
    report.peers.assign(wait.peers.begin(), wait.peers.end());
  }
  report.call = fmt::format("{} of group {}", wait.call(), roster.name);
  return report;
}

}  // namespace ringfold::detail
