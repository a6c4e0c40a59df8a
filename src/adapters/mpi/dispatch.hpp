// The way of every collective: taken by ringfold, or passed on to MPI.
#pragma once

#include "adapters/mpi/progress.hpp"
#include "adapters/mpi/teams.hpp"

namespace ringfold::detail::dropin {

// Calls that never wait must keep MPI moving too.
inline bool is_nudge_due(const Team& team, Call call) {
  constexpr std::uint64_t kCallsBetweenNudges = 256;
  return team.taken[static_cast<int>(call)] % kCallsBetweenNudges == kCallsBetweenNudges - 1;
}

// `judge` gives the reason to pass, which must be the same on all ranks unless MPI is sure to
// refuse the call. Then `take` runs it, or `pass` does.
template <typename Judge, typename Take, typename Pass>
[[gnu::always_inline]] inline int dispatch(Call call, MPI_Comm comm, Judge judge, Take take,
                                           Pass pass) {
  Reason reason = Reason::none;
  try {
    Team& team = team_of(comm);
    reason = team.obstacle;
    if (reason == Reason::none) [[likely]]
      reason = judge(team);
    if (reason == Reason::none && !team.group) [[unlikely]]
      reason = set_up(team);
    if (reason == Reason::none) [[likely]] {
      if (is_nudge_due(team, call)) nudge();
      ++team.taken[static_cast<int>(call)];
      try {
        take(team, team.group);
      } catch (const std::exception& error) {
        abandon_call(team, error);
        throw;
      }
      return MPI_SUCCESS;
    }
  } catch (const std::exception&) {
    return raise_current_error(call, comm);
  }
  count_passed(call, reason);
  return pass();
}

// Built once, not in every call.
inline constexpr CallOptions kPlainCall;

// Each sets its part of the table.
template <typename Count>
void offer_reductions(Collectives<Count>& form);
template <typename Count>
void offer_copies(Collectives<Count>& form);
int barrier(MPI_Comm comm);

}  // namespace ringfold::detail::dropin
