#include "engine/health/muster.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace ringfold::detail {
namespace {

bool lists(std::span<const int> ranks, int rank) {
  return std::binary_search(ranks.begin(), ranks.end(), rank);
}

}  // namespace

Muster::Muster(int rank, std::vector<int> hosts, bool allows_minority)
    : rank_(rank),
      size_(static_cast<int>(hosts.size())),
      hosts_(std::move(hosts)),
      own_{.allows_minority = allows_minority, .standings = std::vector<Standing>(size_)},
      heard_(size_) {}

void Muster::hear(int peer, const Ballot& ballot) {
  heard_[peer] = ballot;
  if (ballot.withdrawn) lose(peer, Standing::ended);
}

void Muster::lose(int peer, Standing how) {
  if (own_.standings[peer] != Standing::ended) own_.standings[peer] = how;
}

void Muster::run_out_of_patience(int times) {
  for (const int peer : awaited()) {
    // The leader may itself have to give up twice: on ranks that never came, and on slow ones.
    if (!may_be_leading(peer) || times > 2) lose(peer, Standing::given_up);
  }
}

// Once there is a proposal, others may have gone on with it and be waiting for this rank. So a
// successor counts only if it has said that it leads.
bool Muster::may_be_leading(int peer) const {
  const std::optional<Ballot>& theirs = heard_[peer];
  return theirs && peer == own_.leader &&
         (own_.proposer == Ballot::kNobody || theirs->leader == peer);
}

// Of two ranks that have given up on each other, the lower stays.
bool Muster::is_disowned() const {
  for (int peer = 0; peer < size_; ++peer) {
    const std::optional<Ballot>& theirs = heard_[peer];
    if (!theirs) continue;
    if (!theirs->survivors.empty() && !lists(theirs->survivors, rank_)) return true;
    const bool counts = !theirs->withdrawn && (peer < rank_ || !is_lost(peer));
    if (counts && own_.proposer == Ballot::kNobody &&
        theirs->standings[rank_] != Standing::present) {
      return true;
    }
  }
  return false;
}

// Those whom neither this rank nor a candidate has lost. Lower ranks speak first.
std::vector<int> Muster::candidates() const {
  std::vector<bool> out(size_);
  for (int rank = 0; rank < size_; ++rank) out[rank] = rank < own_.leader || is_lost(rank);
  for (int speaker = 0; speaker < size_; ++speaker) {
    const std::optional<Ballot>& theirs = heard_[speaker];
    for (int rank = 0; theirs && !out[speaker] && rank < size_; ++rank) {
      if (theirs->standings[rank] != Standing::present) out[rank] = true;
    }
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    if (!out[rank] || rank == rank_) ranks.push_back(rank);
  }
  return ranks;
}

// A rank on a survivor's host is on this side of any break, and will hear that it was left out.
bool Muster::has_quorum(std::span<const int> survivors) const {
  std::vector<const Ballot*> ballots;
  std::set<int> hosts;
  for (const int rank : survivors) {
    const std::optional<Ballot>& theirs = heard_[rank];
    ballots.push_back(theirs ? &*theirs : &own_);
    hosts.insert(hosts_[rank]);
  }
  if (std::ranges::all_of(ballots, &Ballot::allows_minority)) return true;
  std::vector<int> rivals;
  for (int rank = 0; rank < size_; ++rank) {
    const auto ended = [&](const Ballot* one) { return one->standings[rank] == Standing::ended; };
    if (!hosts.contains(hosts_[rank]) && std::ranges::none_of(ballots, ended))
      rivals.push_back(rank);
  }
  return survivors.size() > rivals.size() ||
         (survivors.size() == rivals.size() && survivors.front() < rivals.front());
}

void Muster::propose() {
  if (!awaited().empty()) return;
  const Ballot* latest = &own_;
  for (const std::optional<Ballot>& theirs : heard_) {
    if (theirs && theirs->proposer > latest->proposer) latest = &*theirs;
  }
  if (latest->proposer == Ballot::kNobody) {
    own_.survivors = candidates();
    if (!has_quorum(own_.survivors)) own_.survivors.clear();
  } else if (latest != &own_) {
    own_.survivors = latest->survivors;
  }
  own_.proposer = rank_;
}

bool Muster::holds_proposal(int peer) const {
  const std::optional<Ballot>& theirs = heard_[peer];
  return peer == rank_ ||
         (theirs && theirs->proposer != Ballot::kNobody && theirs->survivors == own_.survivors);
}

// Survivors that were given up on without holding the proposal may be making another.
Muster::Outcome Muster::fate_of_proposal() const {
  if (own_.proposer == Ballot::kNobody) return Outcome::open;
  if (own_.survivors.empty()) return Outcome::minority;
  if (!lists(own_.survivors, rank_)) return Outcome::left_out;
  std::vector<int> holders;
  for (const int peer : own_.survivors) {
    if (holds_proposal(peer)) {
      holders.push_back(peer);
    } else if (!is_lost(peer)) {
      return Outcome::open;
    }
  }
  return has_quorum(holders) ? Outcome::agreed : Outcome::minority;
}

std::vector<int> Muster::awaited() const {
  std::vector<int> ranks = own_.proposer == own_.leader ? own_.survivors : candidates();
  std::erase(ranks, rank_);
  if (own_.proposer == own_.leader) {
    std::erase_if(ranks, [&](int peer) { return is_lost(peer) || holds_proposal(peer); });
  } else if (std::ranges::any_of(ranks, [&](int peer) { return !heard_[peer]; })) {
    std::erase_if(ranks, [&](int peer) { return heard_[peer].has_value(); });
  } else if (own_.leader == rank_) {
    std::erase_if(ranks, [&](int peer) { return heard_[peer].value_or(own_).leader >= rank_; });
  } else {
    ranks = {own_.leader};
  }
  return ranks;
}

bool Muster::step(bool may_propose) {
  if (outcome_ != Outcome::open) return false;
  const std::pair before{own_.leader, own_.proposer};
  outcome_ = fate_of_proposal();
  if (outcome_ == Outcome::open) outcome_ = advance(may_propose);
  own_.withdrawn = outcome_ == Outcome::left_out || outcome_ == Outcome::minority;
  return !std::exchange(has_told_, true) || own_.withdrawn ||
         before != std::pair{own_.leader, own_.proposer};
}

Muster::Outcome Muster::advance(bool may_propose) {
  for (const int peer : candidates()) {
    const std::optional<Ballot>& theirs = heard_[peer];
    if (theirs) own_.leader = std::max(own_.leader, theirs->leader);
  }
  while (own_.leader < rank_ && is_lost(own_.leader)) ++own_.leader;
  if (own_.leader > rank_) return Outcome::left_out;
  for (const std::optional<Ballot>& theirs : heard_) {
    if (!theirs || theirs->proposer != own_.leader) continue;
    own_.proposer = theirs->proposer;
    own_.survivors = theirs->survivors;
  }
  if (is_disowned()) return Outcome::left_out;
  if (may_propose && own_.leader == rank_ && own_.proposer != rank_) propose();
  return fate_of_proposal();
}

}  // namespace ringfold::detail
