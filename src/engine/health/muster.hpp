#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/health/ballot.hpp"

namespace ringfold::detail {

// One rank's part in agreeing on who is left of a group. Pure: its user tells all members each new
// ballot, and brings it theirs, in order. Ranks are in the group's numbering.
//
// Everyone follows the lowest rank that they have not lost. Once all who are left follow it, the
// leader proposes them, unless one of them holds an earlier leader's proposal, which then stands.
// A rank is done when it has seen all survivors hold the proposal. From then on no leader can miss
// it, so no rank needs to stay for the sake of the others.
class Muster {
 public:
  enum class Outcome { open, agreed, left_out, minority };

  // `hosts` is by rank.
  Muster(int rank, std::vector<int> hosts, bool allows_minority);

  void hear(int peer, const Ballot& ballot);
  // Only after all that the peer is known to have sent was heard.
  void lose(int peer, Standing how);
  // Gives up on those that it is waiting for. `times` counts the calls since anything was heard.
  void run_out_of_patience(int times);

  // Draws the consequences of all the above. Returns whether to tell the others the ballot: that
  // a rank has ended is not worth it, as they find out for themselves.
  bool step(bool may_propose = true);

  const Ballot& ballot() const { return own_; }
  Outcome outcome() const { return outcome_; }
  // Those that have not been heard at all, or else those whose turn it is.
  std::vector<int> awaited() const;

 private:
  bool is_lost(int peer) const { return own_.standings[peer] != Standing::present; }
  bool may_be_leading(int peer) const;
  bool is_disowned() const;
  std::vector<int> candidates() const;
  bool has_quorum(std::span<const int> survivors) const;
  void propose();
  Outcome fate_of_proposal() const;
  Outcome advance(bool may_propose);
  bool holds_proposal(int peer) const;

  int rank_;
  int size_;
  std::vector<int> hosts_;
  Ballot own_;
  std::vector<std::optional<Ballot>> heard_;
  bool has_told_ = false;
  Outcome outcome_ = Outcome::open;
};

}  // namespace ringfold::detail
