#include "engine/inquiry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

constexpr std::size_t kMostOthersNamed = 8;

// A rank on the trail.
struct Lead {
  int rank;
  // The rank that waits for it, and in which call.
  int waiter;
  const WaitReport* wait;
};

// Ranks that may be to blame, the likeliest kind first.
enum class Ground {
  gone,
  silent,
  idle,
  // It has not had its time to answer.
  unheard,
  // It waits in another call.
  elsewhere,
  // Its message is still on the way.
  finished,
  // It waits in the same one.
  present,
};

struct Suspect {
  Ground ground;
  // Among equals the least goes first.
  std::int64_t order;
  Lead lead;
  const WaitReport* own_wait = nullptr;
};

bool is_same_queue(const WaitReport& a, const WaitReport& b) {
  return a.group == b.group && a.kind == b.kind && a.kind != WaitKind::transfer;
}

class Trail {
 public:
  Trail(const Roster& roster, const Inquiry& inquiry, Deadline now)
      : roster_(roster),
        inquiry_(inquiry),
        now_(now),
        own_wait_{.group = roster.id,
                  .kind = inquiry.kind,
                  .peers = {inquiry.awaited.begin(), inquiry.awaited.end()}},
        seen_{roster.world_rank()} {}

  Finding follow() {
    add_leads(roster_.world_rank(), own_wait_);
    std::size_t asked = 0;
    for (; asked < leads_.size() && asked < inquiry_.most_asked; ++asked) examine(leads_[asked]);
    std::stable_sort(suspects_.begin(), suspects_.end(), [](const Suspect& a, const Suspect& b) {
      return a.ground != b.ground ? a.ground < b.ground : a.order < b.order;
    });

    Finding finding;
    finding.absence = absence_ && !finished_;
    for (const Suspect& suspect : suspects_) finding.settled &= suspect.ground != Ground::unheard;
    if (suspects_.empty()) return finding;
    const Suspect& first = suspects_.front();
    finding.settled |= first.ground < Ground::unheard;
    if (asked < leads_.size() && first.ground > Ground::unheard) return finding;
    finding.culprit = first.lead.rank;
    finding.explanation = explain(first) + name_the_others();
    return finding;
  }

 private:
  void add_leads(int waiter, const WaitReport& wait) {
    for (const int peer : wait.peers) {
      if (seen_.insert(peer).second) leads_.push_back({peer, waiter, &wait});
    }
  }

  void examine(const Lead lead) {
    if (roster_.runtime.mesh.is_gone(lead.rank)) {
      return suspects_.push_back({Ground::gone, lead.rank, lead});
    }
    const auto& [asked, date, answer] =
        roster_.runtime.health.consult(roster_.id, lead.rank, inquiry_.began);
    if (date >= inquiry_.began) return weigh(lead, answer);
    const Deadline silent_since = std::max(asked, inquiry_.waiting_since);
    if (now_ - silent_since >= inquiry_.grace) {
      absence_ = true;
      return suspects_.push_back({Ground::silent, lead.rank, lead});
    }
    suspects_.push_back({Ground::unheard, silent_since.time_since_epoch().count(), lead});
  }

  // A call that merely runs in the background keeps its rank from nothing but later calls of its
  // own group.
  void weigh(const Lead& lead, const Answer& answer) {
    const auto same = std::find_if(answer.waits.begin(), answer.waits.end(), [&](const auto& wait) {
      return is_same_queue(wait, *lead.wait);
    });
    if (inquiry_.call != nullptr && is_same_queue(*lead.wait, own_wait_)) {
      const auto is_due = [&](const Signature& made) {
        return !made.on_device() && !made.precedes(*inquiry_.call);
      };
      const bool begun = std::ranges::any_of(answer.history.calls, is_due);
      absence_ |= !begun;
      if (begun && same == answer.waits.end()) {
        finished_ = true;
        return suspects_.push_back({Ground::finished, lead.rank, lead});
      }
    }
    if (same != answer.waits.end()) {
      suspects_.push_back({Ground::present, same->waited_ms, lead, &*same});
      return add_leads(lead.rank, *same);
    }
    bool blocked = false;
    for (const WaitReport& wait : answer.waits) {
      if (!wait.blocks) continue;
      blocked = true;
      const Ground ground = wait.peers.empty() ? Ground::idle : Ground::elsewhere;
      suspects_.push_back({ground, std::ssize(leads_), lead, &wait});
      add_leads(lead.rank, wait);
    }
    if (!blocked) suspects_.push_back({Ground::idle, lead.rank, lead});
  }

  std::string explain(const Suspect& suspect) const {
    const Lead& lead = suspect.lead;
    std::string text;
    if (lead.wait != &own_wait_ && !is_same_queue(*lead.wait, own_wait_)) {
      text = fmt::format("; rank {} waits for it in {}", lead.waiter, lead.wait->call);
    }
    switch (suspect.ground) {
      case Ground::gone:
        return fmt::format("{}; it {}", text, roster_.runtime.mesh.members[lead.rank].link->gone());
      case Ground::silent:
      case Ground::unheard: return text + "; it is stopped, or busy outside that call";
      case Ground::idle:
        if (suspect.own_wait == nullptr)
          return text + "; it is running, but has not made that call";
        return fmt::format("{}; it waits in {} instead", text, suspect.own_wait->call);
      case Ground::elsewhere:
        return fmt::format("{}; it waits in {} instead, and the waits form a circle", text,
                           suspect.own_wait->call);
      case Ground::finished: return text + "; it has finished that call, so the link must be slow";
      case Ground::present: break;
    }
    return fmt::format("{}; it has been waiting in {} for only {:.3g} s", text,
                       suspect.own_wait->call, suspect.own_wait->waited_ms / 1e3);
  }

  std::string name_the_others() const {
    std::set<int> others;
    for (const Suspect& suspect : suspects_) {
      if (suspect.ground < Ground::unheard) others.insert(suspect.lead.rank);
    }
    others.erase(suspects_.front().lead.rank);
    if (others.empty()) return {};
    const std::size_t named = std::min(others.size(), kMostOthersNamed);
    return fmt::format(
        "; also late: {}{}",
        fmt::join(others.begin(), std::next(others.begin(), static_cast<int>(named)), ", "),
        named < others.size() ? fmt::format(" and {} more", others.size() - named) : "");
  }

  const Roster& roster_;
  const Inquiry& inquiry_;
  const Deadline now_;
  const WaitReport own_wait_;
  std::set<int> seen_;
  std::vector<Lead> leads_;
  std::vector<Suspect> suspects_;
  bool absence_ = false;
  bool finished_ = false;
};

}  // namespace

Finding follow_waits(const Roster& roster, const Inquiry& inquiry, Deadline now) {
  return Trail(roster, inquiry, now).follow();
}

}  // namespace ringfold::detail
