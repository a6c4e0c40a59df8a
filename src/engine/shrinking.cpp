#include "engine/shrinking.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"
#include "engine/stall.hpp"

namespace ringfold::detail {
namespace {

using namespace std::chrono_literals;

// Time for an excluded rank that is excluding this one to be heard.
constexpr Clock::duration kExclusionPause = 50ms;

// A waiting rank looks ten times a second.
constexpr Clock::duration kLongestGap = 500ms;

}  // namespace

Shrinking::Shrinking(Group& on, const Roster& roster, std::uint64_t round,
                     const ShrinkOptions& options, std::chrono::milliseconds timeout)
    : Operation(Kind::shrinking, &on, nullptr),
      roster_(roster),
      round_(round),
      timeout_(timeout),
      excludes_(!options.exclude.empty()),
      muster_(roster.rank, roster.hosts, options.allow_minority),
      heard_(roster.size()),
      seen_to_leave_(roster.size()) {
  for (const int rank : options.exclude) muster_.lose(rank, Standing::given_up);
}

bool Shrinking::hear_ballots() {
  bool news = false;
  const auto& votes = roster_.news().votes;
  // Trying again must not make a second group beside one that has gone on without this rank.
  for (const auto& [voter, vote] : votes) {
    const std::vector<int>& earlier = vote.ballot.survivors;
    if (vote.round < round_ && !earlier.empty() &&
        !std::ranges::binary_search(earlier, roster_.rank)) {
      fail_left_out();
    }
  }
  for (int rank = 0; rank < roster_.size(); ++rank) {
    const auto found = votes.find({roster_.members[rank], round_ % 2 != 0});
    if (found == votes.end() || found->second.round != round_) continue;
    const Ballot& ballot = found->second.ballot;
    if (heard_[rank] == ballot || std::ssize(ballot.standings) != roster_.size()) continue;
    heard_[rank] = ballot;
    muster_.hear(rank, ballot);
    news = true;
  }
  return news;
}

// A rank's last ballot may have come in only since Health last listened.
bool Shrinking::note_departures() {
  const Mesh& mesh = roster_.runtime.mesh;
  bool all_noted = true;
  for (int rank = 0; rank < roster_.size(); ++rank) {
    const int peer = roster_.members[rank];
    const auto departure = roster_.news().departures.find(peer);
    const bool said_farewell = departure != roster_.news().departures.end();
    if (!said_farewell && !mesh.is_gone(peer)) continue;
    if (!seen_to_leave_[rank]) {
      seen_to_leave_[rank] = true;
      all_noted = false;
    } else if (!said_farewell) {
      muster_.lose(rank,
                   mesh.members[peer].link->may_be_alive() ? Standing::given_up : Standing::ended);
    } else if (departure->second.farewell.after != Farewell::After::shrinking || heard_[rank]) {
      muster_.lose(rank, Standing::ended);
    } else {
      fail_left_out();
    }
  }
  return all_noted;
}

Deadline Shrinking::inspect(Deadline now) {
  if (began_ == Deadline{}) began_ = patient_since_ = last_look_ = now;
  // Time in which this process was suspended is not held against the others.
  const bool resumed = now - std::exchange(last_look_, now) > kLongestGap;
  if (hear_ballots() || resumed) {
    patient_since_ = now;
    times_out_of_patience_ = 0;
  }
  if (!note_departures()) return {};
  if (now >= deadline_after(timeout_, patient_since_)) {
    patient_since_ = now;
    muster_.run_out_of_patience(++times_out_of_patience_);
  }

  const Deadline proposes_from = began_ + (excludes_ ? kExclusionPause : 0s);
  const bool has_news = muster_.step(now >= proposes_from);
  if (muster_.outcome() == Muster::Outcome::left_out) fail_left_out();
  if (muster_.outcome() == Muster::Outcome::minority) {
    fail(ErrorCode::peer_failed,
         "too few ranks of group {} are left to go on: those that are missing may be alive beyond "
         "a broken network, and are at least as many; if they are not, set allow_minority",
         roster_.name);
  }
  if (has_news) {
    tell(muster_.ballot());
    // A new leader needs time to answer.
    patient_since_ = now;
  }
  if (agreed()) {
    roster_.runtime.health.see_off();
    return {};
  }
  warn_if_long(now);
  const Deadline deadline = deadline_after(timeout_, patient_since_);
  return now < proposes_from ? std::min(deadline, proposes_from) : deadline;
}

void Shrinking::warn_if_long(Deadline now) {
  if (now < std::max(began_ + kFirstWarning, next_warning_)) return;
  next_warning_ = now + kWarnEvery;
  roster_.runtime.log(LogLevel::warn, "the shrinking of group {} has waited {:.0f} s for rank {}",
                      roster_.name, std::chrono::duration<double>(now - began_).count(),
                      fmt::join(report().peers, ", "));
}

void Shrinking::tell(const Ballot& ballot) {
  roster_.runtime.health.tell({roster_.id, round_, ballot}, roster_.members);
}

void Shrinking::fail_left_out() const {
  blame(ErrorCode::aborted, roster_.world_rank(),
        "was left out when group {} shrank: it was excluded, came too late or was cut off",
        roster_.name);
}

void Shrinking::withdraw(const Error& reason) noexcept {
  error = &reason_.emplace(reason);
  try {
    Ballot ballot = muster_.ballot();
    ballot.withdrawn = true;
    tell(ballot);
    roster_.runtime.health.see_off();
  } catch (const std::exception& untold) {
    roster_.runtime.log(LogLevel::warn, "could not tell the other ranks of a failure: {}",
                        untold.what());
  }
}

WaitReport Shrinking::report() const {
  WaitReport wait{.group = roster_.id,
                  .blocks = true,
                  .peers = muster_.awaited(),
                  .call = fmt::format("the shrinking of group {}", roster_.name)};
  for (int& peer : wait.peers) peer = roster_.members[peer];
  return wait;
}

}  // namespace ringfold::detail
