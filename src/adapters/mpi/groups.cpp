#include "adapters/mpi/groups.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <utility>

#include "adapters/mpi/gpu.hpp"
#include "adapters/mpi/progress.hpp"
#include "adapters/mpi/report.hpp"
#include "ringfold/context.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail::dropin {
namespace {

// No MPI call is made with the mutex held.
struct Shared {
  std::mutex mutex;
  Communicator world;
  // By number: whether a set-up that this process leads is using that name for its subgroup.
  std::vector<bool> names;
};

Shared& shared() {
  static auto* const only = new Shared;
  return *only;
}

template <typename Action>
auto with_shared(Action action) {
  const std::lock_guard lock(shared().mutex);
  return action(shared());
}

std::atomic<bool> has_tried_to_open{false};
std::atomic<bool> has_warned{false};

std::int64_t reserve_name(Shared& all) {
  const auto name = std::find(all.names.begin(), all.names.end(), false) - all.names.begin();
  if (name == std::ssize(all.names)) all.names.push_back(true);
  all.names[name] = true;
  return name;
}

// The processes of a communicator.
class Processes {
 public:
  explicit Processes(MPI_Comm comm) { check(mpi.Comm_group(comm, &group_), "Comm_group"); }
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  ~Processes() { mpi.Group_free(&group_); }

  MPI_Group group() const { return group_; }

 private:
  MPI_Group group_{};
};

// Steps that count only if they succeed on all ranks. Votes are MPI's own collectives, so MPI keeps
// moving while they wait.
class Agreement {
 public:
  explicit Agreement(MPI_Comm comm) : comm_(comm) {
    check(mpi.Comm_rank(comm, &rank_), "Comm_rank");
    check(mpi.Comm_size(comm, &size_), "Comm_size");
  }

  bool leads() const { return rank_ == 0; }
  // The greatest that a step has returned.
  std::int64_t value() const { return value_; }

  template <typename Step>
  bool all_succeed(Step step) {
    std::string complaint;
    const std::int64_t own_mark = size_ - rank_;
    std::int64_t ballot[] = {0, value_};
    try {
      ballot[1] = std::max<std::int64_t>(value_, step());
    } catch (const std::exception& error) {
      ballot[0] = own_mark;
      complaint = error.what();
    }
    check(mpi.ordinary.Allreduce(MPI_IN_PLACE, ballot, 2, mpi.int64, mpi.max, comm_), "Allreduce");
    // The first rank that failed speaks for all.
    if (ballot[0] == own_mark && !has_warned.exchange(true)) {
      warn("the collectives of a communicator of " + std::to_string(size_) +
           " ranks are left to MPI: " + complaint);
    }
    value_ = ballot[1];
    return ballot[0] == 0;
  }

 private:
  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 0;
  std::int64_t value_ = 0;
};

Context context_of(MPI_Comm comm) {
  Options options{.keep_moving = nudge};
  if (setting_is("RINGFOLD_TIMEOUT", "")) options.timeout = kNoTimeout;
  // MPI knows the fabric, and no new port is opened.
  if (setting_is("RINGFOLD_TRANSPORT", "") || setting_is("RINGFOLD_TRANSPORT", "auto")) {
    options.transport = "shm,mpi";
  }
  return Context::from_mpi_handle(mpi.from_fortran.comm_number(comm), options);
}

// A rank that fails before it has met the others would leave them waiting. The communicator is the
// last thing that start-up checks by itself, so a null one tries the settings, module and thread.
int rehearse_start_up() {
  try {
    context_of(mpi.no_communicator);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
  }
  return 0;
}

Communicator start_world() try {
  return context_of(mpi.world).world();
} catch (const Error& error) {
  // The late rank may be in another collective of MPI's, so a vote could wait for ever.
  if (error.code() == ErrorCode::timeout) {
    warn(std::string("start-up failed, which ends the job: ") + error.what());
    mpi.Abort(mpi.world, 1);
  }
  throw;
}

}  // namespace

void open_context() {
  if (has_tried_to_open.exchange(true)) return;
  Communicator world;
  const auto start_up = [&] {
    world = start_world();
    return 0;
  };
  Agreement agreement(mpi.world);
  if (agreement.all_succeed(rehearse_start_up) && agreement.all_succeed(start_up)) {
    with_shared([&](Shared& all) { all.world = world; });
  } else {
    has_warned = true;
  }
}

void close_context() {
  with_shared([](Shared& all) { return std::exchange(all.world, {}); });
}

std::vector<int> world_ranks_of(MPI_Comm comm, int size) {
  std::vector<int> own(size);
  std::iota(own.begin(), own.end(), 0);
  std::vector<int> ranks(size);
  check(mpi.Group_translate_ranks(Processes(comm).group(), size, own.data(),
                                  Processes(mpi.world).group(), ranks.data()),
        "Group_translate_ranks");
  return std::ranges::count(ranks, MPI_UNDEFINED) == 0 ? ranks : std::vector<int>();
}

Communicator join(MPI_Comm comm, const std::vector<int>& world_ranks) {
  // A profiler may have hidden MPI_Init.
  if (comm == mpi.world) open_context();
  Communicator world = with_shared([](Shared& all) { return all.world; });
  Agreement agreement(comm);
  const auto prepare = [&]() -> std::int64_t {
    if (!world) {
      throw Failure(MPI_ERR_OTHER,
                    "the drop-in has not seen MPI_Init; load it first, or begin with MPI_Barrier "
                    "on MPI_COMM_WORLD");
    }
    require_host_buffers();
    return agreement.leads() ? with_shared(reserve_name) : 0;
  };
  // After a failure the ranks may have counted subgroups differently, so the name stays taken.
  if (!agreement.all_succeed(prepare)) return {};

  const std::int64_t name = agreement.value();
  Communicator group;
  const auto take_group = [&] {
    group = comm == mpi.world ? world : world.subgroup(world_ranks, "comm" + std::to_string(name));
    return 0;
  };
  if (!agreement.all_succeed(take_group)) return {};
  // Subgroups of one name meet in the order they were made, which by now is settled.
  if (agreement.leads()) with_shared([&](Shared& all) { all.names[name] = false; });
  return group;
}

}  // namespace ringfold::detail::dropin
