#include "adapters/mpi/teams.hpp"

#include <deque>
#include <mutex>
#include <utility>

#include "adapters/mpi/predefined.hpp"
#include "adapters/mpi/progress.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail::dropin {
namespace {

// No MPI call is made with the mutex held, since MPI may hold a lock of its own in callbacks.
struct Registry {
  std::mutex mutex;
  std::deque<Team> teams;
  std::vector<Team*> spare;
  // Their communicators are gone. MPI may say so from within a wait of ringfold's, where a group
  // cannot be closed, so that is left to the next set-up.
  std::vector<Team*> retired;
};

// Never destroyed: MPI may be finalised after static destructors have run.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

std::once_flag started;
// Of the attribute that holds a communicator's team.
std::atomic<int> team_key{MPI_KEYVAL_INVALID};
std::atomic<bool> closed{false};

// A communicator that this thread is freeing, while the program's attribute callbacks run.
struct Freeing;
thread_local const Freeing* freeing = nullptr;

struct Freeing {
  explicit Freeing(MPI_Comm ending) : comm(ending) { freeing = this; }
  Freeing(const Freeing&) = delete;
  Freeing& operator=(const Freeing&) = delete;
  // The program's error handler may throw.
  ~Freeing() { freeing = outer; }

  MPI_Comm comm;
  const Freeing* outer = freeing;
};

bool is_closing(MPI_Comm comm) {
  for (const Freeing* one = freeing; one != nullptr; one = one->outer) {
    if (one->comm == comm) return true;
  }
  return closed;
}

Team& stand_in(Reason obstacle) {
  static auto* const closing = new Team{.obstacle = Reason::closing};
  static auto* const invalid = new Team{.obstacle = Reason::invalid};
  return obstacle == Reason::closing ? *closing : *invalid;
}

Team& take_spare_team() {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (all.spare.empty()) {
    // So that retiring a team cannot fail.
    if (all.retired.capacity() <= all.teams.size()) all.retired.reserve(2 * all.teams.size() + 1);
    return all.teams.emplace_back();
  }
  Team& team = *all.spare.back();
  all.spare.pop_back();
  return team;
}

int retire(MPI_Comm, int, void* attribute, void*) {
  Team& team = *static_cast<Team*>(attribute);
  team.habit = {};
  team.handle = MPI_Comm{};
  const std::lock_guard lock(registry().mutex);
  count_taken(std::exchange(team.taken, {}));
  registry().retired.push_back(&team);
  return MPI_SUCCESS;
}

// Without `close_groups`, those that have one stay retired.
void recycle_teams(bool close_groups) {
  std::vector<Communicator> ended;
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  while (!all.retired.empty() && (close_groups || !all.retired.back()->group)) {
    ended.push_back(std::exchange(all.retired.back()->group, {}));
    all.spare.push_back(all.retired.back());
    all.retired.pop_back();
  }
}

// From here on all calls are passed. Returns whether this is news.
bool close_all() {
  if (closed.exchange(true)) return false;
  std::vector<Communicator> ended;
  {
    const std::lock_guard lock(registry().mutex);
    for (Team& team : registry().teams) {
      team.habit = {};
      team.obstacle = Reason::closing;
      count_taken(std::exchange(team.taken, {}));
      ended.push_back(std::exchange(team.group, {}));
    }
  }
  ended.clear();
  close_context();
  stop_nudging();
  return true;
}

int create_key(MPI_Comm_delete_attr_function* on_delete) {
  const auto on_copy = [](MPI_Comm, int, void*, void*, void*, int* copied) {
    *copied = 0;
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check(mpi.Comm_create_keyval(on_copy, on_delete, &key, nullptr), "Comm_create_keyval");
  return key;
}

void start() {
  open_report();
  predefined.fill();
  start_nudging();
  // A profiler that comes first calls PMPI_Finalize, which deletes MPI_COMM_SELF's attributes.
  const int last_chance = create_key([](MPI_Comm, int, void*, void*) {
    if (close_all()) print_report();
    return MPI_SUCCESS;
  });
  check(mpi.Comm_set_attr(MPI_COMM_SELF, last_chance, nullptr), "Comm_set_attr");
  team_key = create_key(retire);
}

Team& make_team(MPI_Comm comm) {
  int is_inter = 0;
  int rank = 0;
  int size = 0;
  check(mpi.Comm_test_inter(comm, &is_inter), "Comm_test_inter");
  check(mpi.Comm_rank(comm, &rank), "Comm_rank");
  check(mpi.Comm_size(comm, &size), "Comm_size");
  recycle_teams(false);
  Team& team = take_spare_team();
  team.rank = rank;
  team.size = size;
  team.obstacle = is_inter != 0 ? Reason::intercommunicator
                  : size == 1   ? Reason::one_rank
                                : Reason::none;
  check(mpi.Comm_set_attr(comm, team_key, &team), "Comm_set_attr");
  team.handle.store(comm, std::memory_order_release);
  return team;
}

// Null if it has none yet.
Team* find_team(MPI_Comm comm) {
  Team* team = nullptr;
  int found = 0;
  if (mpi.Comm_get_attr(comm, team_key, &team, &found) != MPI_SUCCESS) {
    return &stand_in(Reason::invalid);
  }
  return found != 0 ? team : nullptr;
}

bool is_null(MPI_Comm comm) { return comm == MPI_Comm{} || comm == mpi.no_communicator; }

// Attributes are deleted in an order that may differ between ranks, and one that is set meanwhile
// never is. So collectives that the program's callbacks make on this communicator are all passed.
int end_communicator(int (*end)(MPI_Comm*), MPI_Comm* comm) {
  if (comm == nullptr || is_null(*comm)) return end(comm);
  std::atomic<Team*>& recent = recent_teams[place_of<kRecentTeamBits>(*comm)];
  recent.store(nullptr, std::memory_order_relaxed);
  const Freeing mine(*comm);
  return end(comm);
}

}  // namespace

std::atomic<Team*> recent_teams[1 << kRecentTeamBits];

Team& look_up_team(MPI_Comm comm) {
  if (is_closing(comm)) return stand_in(Reason::closing);
  if (is_null(comm) || !is_running()) return stand_in(Reason::invalid);
  std::call_once(started, start);
  Team* team = find_team(comm);
  if (team == nullptr) team = &make_team(comm);
  recent_teams[place_of<kRecentTeamBits>(comm)].store(team, std::memory_order_release);
  return *team;
}

Reason set_up(Team& team) {
  recycle_teams(true);
  const std::vector<int> ranks = world_ranks_of(team.handle, team.size);
  // Links to another job would outlast MPI_Comm_disconnect.
  if (ranks.empty()) return team.obstacle = Reason::other_job;
  team.group = join(team.handle, ranks);
  if (!team.group) return team.obstacle = Reason::set_up;
  count_communicator();
  return Reason::none;
}

void abandon_call(Team& team, const std::exception& error) {
  if (dynamic_cast<const Error*>(&error) == nullptr) team.group.abort(error.what());
}

// The context needs a communicator of its own. Open MPI can deadlock in making one while the
// program's MPI_Comm_idup is pending, so it is made before the program can have any.
void initialized() noexcept try {
  if (look_up_team(mpi.world).obstacle == Reason::none) open_context();
} catch (const std::exception& error) {
  warn(std::string("start-up failed: ") + error.what());
}

int free_communicator(MPI_Comm* comm) { return end_communicator(mpi.process.Comm_free, comm); }

int disconnect(MPI_Comm* comm) { return end_communicator(mpi.process.Comm_disconnect, comm); }

// Closing comes first for the same reason.
int finalize() {
  if (!is_running()) return mpi.process.Finalize();
  open_report();
  const bool reports = close_all();
  const int status = mpi.process.Finalize();
  if (reports) print_report();
  return status;
}

}  // namespace ringfold::detail::dropin
