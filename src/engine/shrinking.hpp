#pragma once

#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "engine/health/bulletin.hpp"
#include "engine/health/muster.hpp"
#include "engine/operation.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {

class Roster;

// A call of Communicator::shrink(): runs a Muster over Health, and by the clock.
class Shrinking : public Operation {
 public:
  // `round` counts the group's shrinks from 1. The options have been checked.
  Shrinking(Group& on, const Roster& roster, std::uint64_t round, const ShrinkOptions& options,
            std::chrono::milliseconds timeout);

  // The rest is for the holder of the baton, until the operation is done.

  // Throws if this rank is not to go on. Returns when to look again at the latest.
  Deadline inspect(Deadline now);
  bool agreed() const { return muster_.outcome() == Muster::Outcome::agreed; }

  // Sets the operation's error, and tells the others not to wait for this rank.
  void withdraw(const Error& reason) noexcept;

  WaitReport report() const;

  // In the group's numbering.
  const std::vector<int>& survivors() const { return muster_.ballot().survivors; }
  bool has_withdrawn(int rank) const { return heard_[rank] && heard_[rank]->withdrawn; }

 private:
  bool hear_ballots();
  // Returns false if there are departures to note at the next look.
  bool note_departures();
  void warn_if_long(Deadline now);
  void tell(const Ballot& ballot);
  [[noreturn]] void fail_left_out() const;

  const Roster& roster_;
  const std::uint64_t round_;
  const std::chrono::milliseconds timeout_;
  const bool excludes_;
  Muster muster_;

  // By member.
  std::vector<std::optional<Ballot>> heard_;
  std::vector<bool> seen_to_leave_;
  Deadline began_;
  Deadline last_look_;
  Deadline next_warning_;
  Deadline patient_since_;
  int times_out_of_patience_ = 0;
  std::optional<Error> reason_;
};

}  // namespace ringfold::detail
