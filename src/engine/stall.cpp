#include "engine/stall.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {

Deadline Stall::watch(const Roster& roster, const Wait& wait, Deadline now) {
  constexpr std::chrono::minutes kWarnEvery{1};
  constexpr std::chrono::milliseconds kExpectAfter{50};
  constexpr std::chrono::milliseconds kExpectAnyAfter{500};
  if (since_ == Deadline{}) {
    since_ = now;
    next_warning_ = now + kWarnEvery;
    saw_gone_ = false;
    told_.clear();
  }
  const std::vector<Member>& members = roster.runtime.mesh.members;
  const auto waiter = [&] {
    return fmt::format("rank {} in {} of group {}", roster.world_rank(), wait.call(), roster.name);
  };

  // Not at once: a peer that is only late connects by itself when it sends.
  const Deadline expect_from = since_ + (wait.any_will_do ? kExpectAnyAfter : kExpectAfter);
  if (now >= expect_from) {
    for (const int peer : wait.peers) members[peer].link->expect();
  }

  const auto is_gone = [&](int peer) { return !members[peer].link->gone().empty(); };
  const auto gone = std::find_if(wait.peers.begin(), wait.peers.end(), is_gone);
  if (gone != wait.peers.end() &&
      (!wait.any_will_do || std::all_of(wait.peers.begin(), wait.peers.end(), is_gone))) {
    // Its last messages may have come in only since this call last looked.
    if (!std::exchange(saw_gone_, true)) return {};
    blame(ErrorCode::peer_failed, *gone, "(on {}) {}, but is needed by {}",
          members[*gone].host_name, members[*gone].link->gone(), waiter());
  }

  const Deadline deadline = deadline_after(wait.timeout, since_);
  if (now < deadline && now < next_warning_) return deadline;
  const bool nameless = wait.peers.empty() || (wait.any_will_do && wait.peers.size() > 1);
  const int late = nameless ? Error::kNoRank : wait.peers.front();
  const double seconds = std::chrono::duration<double>(now - since_).count();
  const std::string complaint =
      nameless ? fmt::format("no rank has sent anything for {} in {:.3g} s", waiter(), seconds)
               : fmt::format("rank {} (on {}) has kept {} waiting for {:.3g} s", late,
                             members[late].host_name, waiter(), seconds);
  if (now >= deadline) throw Error(ErrorCode::timeout, complaint + ", which is the timeout", late);
  next_warning_ = now + kWarnEvery;
  roster.runtime.log(LogLevel::warn, "{}", complaint);
  return deadline;
}

void Stall::tell_if_stuck(const Roster& roster, std::span<const int> peers, const Signature& call,
                          Deadline now) {
  constexpr std::chrono::milliseconds kStuckAfter{250};
  if (now - since_ < kStuckAfter) return;
  for (const int peer : peers) {
    const bool knows = std::find(told_.begin(), told_.end(), peer) != told_.end();
    if (!knows && roster.runtime.health.tell_stuck(roster.id, peer, call)) told_.push_back(peer);
  }
}

void compare_with_stuck_peers(const Roster& roster, const Signature& call) {
  const Health::News* news = roster.runtime.health.news_of(roster.id);
  if (news == nullptr) return;
  for (const auto& [peer, theirs] : news->stuck) {
    if (theirs.number() == call.number() && !call.matches(theirs.envelope())) {
      fail_mismatch(peer, theirs, roster.world_rank(), call, roster.name);
    }
  }
}

}  // namespace ringfold::detail
