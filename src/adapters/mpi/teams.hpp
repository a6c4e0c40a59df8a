// What the drop-in keeps for each of MPI's communicators.
#pragma once

#include <atomic>
#include <vector>

#include "adapters/mpi/groups.hpp"
#include "adapters/mpi/hash.hpp"
#include "adapters/mpi/report.hpp"

namespace ringfold::detail::dropin {

// The datatype and operation of an all-reduce that ringfold took just as they were. Both are
// predefined, so their handles never come to mean anything else.
struct Habit {
  MPI_Datatype type{};
  MPI_Op op{};
  // It holds for counts below this, so at first for none.
  std::uint64_t count_limit = 0;
  DataType element = DataType::opaque;
  Op operation = Op::sum;
  std::uint32_t element_bytes = 0;
};

// MPI allows one collective at a time on a communicator, so only `handle` needs to be atomic.
struct alignas(64) Team {
  // Null while the team is spare.
  std::atomic<MPI_Comm> handle{};
  Habit habit;
  // Why all its calls are passed on.
  Reason obstacle = Reason::invalid;
  int rank = 0;
  int size = 0;
  // Empty until a call is to be taken.
  Communicator group;
  CallCounts taken{};
  // Kept to spare MPI_Reduce_scatter an allocation.
  std::vector<std::size_t> shares;
};

// A team is reused but never freed, so even a stale entry can be asked whose it is.
inline constexpr int kRecentTeamBits = 10;
[[gnu::visibility("hidden")]] extern std::atomic<Team*> recent_teams[1 << kRecentTeamBits];

Team& look_up_team(MPI_Comm comm);

// Null unless it is quick to find. A spare team may answer to a handle of zero.
inline Team* recent_team_of(MPI_Comm comm) {
  Team* team = recent_teams[place_of<kRecentTeamBits>(comm)].load(std::memory_order_acquire);
  return team != nullptr && team->handle.load(std::memory_order_acquire) == comm ? team : nullptr;
}

// Involves no other rank.
inline Team& team_of(MPI_Comm comm) {
  Team* team = recent_team_of(comm);
  return team != nullptr && comm != MPI_Comm{} ? *team : look_up_team(comm);
}

// Collective. Gives the team a group, or else an obstacle, which it returns.
Reason set_up(Team& team);

// After `error` in a call that was taken. If the group never saw that call, this rank's next one
// would meet it on the others, so the group is ended.
[[gnu::cold]] void abandon_call(Team& team, const std::exception& error);

// Follows MPI_Init.
void initialized() noexcept;
// MPI_Comm_free, MPI_Comm_disconnect and MPI_Finalize.
int free_communicator(MPI_Comm* comm);
int disconnect(MPI_Comm* comm);
int finalize();

}  // namespace ringfold::detail::dropin
