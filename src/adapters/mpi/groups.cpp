#include "adapters/mpi/contexts.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "adapters/mpi/gpu.hpp"
#include "adapters/mpi/progress.hpp"
#include "adapters/mpi/report.hpp"
#include "ringfold/context.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail::dropin {
namespace {

// The processes of a communicator, which may outlive it.
class Processes {
 public:
  explicit Processes(MPI_Comm comm) { check(mpi.Comm_group(comm, &group_), "Comm_group"); }
  Processes(const Processes&) = delete;
  Processes& operator=(const Processes&) = delete;
  ~Processes() { mpi.Group_free(&group_); }

  // Their ranks in `other`, or nothing if it lacks one of them.
  std::vector<int> ranks_in(const Processes& other, int size) const {
    std::vector<int> own(size);
    std::iota(own.begin(), own.end(), 0);
    std::vector<int> ranks(size);
    check(mpi.Group_translate_ranks(group_, size, own.data(), other.group_, ranks.data()),
          "Group_translate_ranks");
    return std::ranges::count(ranks, MPI_UNDEFINED) == 0 ? ranks : std::vector<int>();
  }

 private:
  MPI_Group group_{};
};

}  // namespace

struct SharedContext {
  SharedContext(std::int64_t agreed_id, MPI_Comm comm, Communicator all)
      : id(agreed_id), processes(comm), world(std::move(all)) {}

  // The same on all its ranks, and greater than that of any context they had before.
  std::int64_t id;
  Processes processes;
  Communicator world;
};

namespace {

using ContextList = std::vector<std::shared_ptr<const SharedContext>>;

// Each costs descriptors, shared memory and one of MPI's communicators.
constexpr std::size_t kMostContexts = 64;
// A program that frees a communicator often makes a similar one next.
constexpr std::size_t kMostIdleContexts = 4;
// Below an id's serial number, to tell apart contexts that are made at the same time.
constexpr int kRandomBits = 32;

// No MPI call is made with the mutex held.
struct Pool {
  std::mutex mutex;
  // The newest first.
  ContextList contexts;
  std::int64_t serial = 0;
  // By number: whether a set-up that this process leads is using that name for its subgroup.
  std::vector<bool> names;
  // A start-up has failed, and the next would hardly do better.
  bool has_given_up = false;
  bool has_warned = false;
};

Pool& pool() {
  static auto* const only = new Pool;
  return *only;
}

template <typename Action>
auto with_pool(Action action) {
  const std::lock_guard lock(pool().mutex);
  return action(pool());
}

// Returns them, so that they end once the mutex is free.
ContextList remove_idle_contexts(Pool& all) {
  ContextList removed;
  std::size_t idle = 0;
  for (auto& context : all.contexts) {
    if (context.use_count() == 1 && ++idle > kMostIdleContexts)
      removed.push_back(std::move(context));
  }
  std::erase(all.contexts, nullptr);
  return removed;
}

std::int64_t reserve_name(Pool& all) {
  const auto name = std::find(all.names.begin(), all.names.end(), false) - all.names.begin();
  if (name == std::ssize(all.names)) all.names.push_back(true);
  all.names[name] = true;
  return name;
}

Options context_options() {
  Options options{.keep_moving = nudge};
  if (setting_is("RINGFOLD_TIMEOUT", "")) options.timeout = kNoTimeout;
  // MPI knows the fabric, and no new port is opened.
  if (setting_is("RINGFOLD_TRANSPORT", "") || setting_is("RINGFOLD_TRANSPORT", "auto")) {
    options.transport = "shm,mpi";
  }
  return options;
}

// A rank that fails before it has met the others would leave them waiting. The communicator is the
// last thing that start-up checks by itself, so a null one tries the settings, module and thread.
void rehearse_start_up() {
  try {
    Context::from_mpi_handle(mpi.from_fortran.comm_number(mpi.no_communicator), context_options());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
  }
}

// One rank's part in setting up one communicator. Votes are MPI's own collectives, so MPI keeps
// moving while they wait.
class SetUp {
 public:
  SetUp(MPI_Comm comm, int rank, int size) : comm_(comm), rank_(rank), size_(size) {}

  Membership run() {
    std::int64_t name = 0;
    attempt([&] {
      if (rank_ == 0) name = with_pool(reserve_name);
      require_host_buffers();
      find_newest_cover();
    });
    const std::int64_t id = cover_ ? cover_->id : 0;
    const auto [highest, minus_lowest, agreed_name] = vote(id, -id, name);
    const bool is_shared = !failed_ && highest != 0 && highest == -minus_lowest;
    Membership membership = is_shared ? take_subgroup(agreed_name) : Membership();
    // Subgroups of one name meet in the order they were made, which after that second vote is
    // settled. If it failed, the ranks may have counted differently, and the name stays taken.
    if (rank_ == 0 && !(is_shared && failed_)) {
      with_pool([&](Pool& all) {
        if (name < std::ssize(all.names)) all.names[name] = false;
      });
    }
    return is_shared || failed_ ? membership : make_context();
  }

 private:
  template <typename Step>
  void attempt(Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      complaint_ = error.what();
    }
  }

  // Returns the greatest of each value, and learns whether an attempt has failed on any rank.
  template <typename... Values>
  std::array<std::int64_t, sizeof...(Values)> vote(Values... values) {
    const std::int64_t own_mark = size_ - rank_;
    std::int64_t ballot[] = {complaint_.empty() ? 0 : own_mark, values...};
    check(
        mpi.ordinary.Allreduce(MPI_IN_PLACE, ballot, std::size(ballot), mpi.int64, mpi.max, comm_),
        "Allreduce");
    failed_ = ballot[0] != 0;
    // The first rank that failed speaks for all.
    if (ballot[0] == own_mark &&
        !with_pool([](Pool& all) { return std::exchange(all.has_warned, true); })) {
      warn("the collectives of a communicator of " + std::to_string(size_) +
           " ranks are left to MPI: " + complaint_);
    }
    std::array<std::int64_t, sizeof...(Values)> greatest{};
    std::copy(std::begin(ballot) + 1, std::end(ballot), greatest.begin());
    return greatest;
  }

  // The newest, because if the ranks disagree they make a newer one, and then agree again.
  void find_newest_cover() {
    const Processes processes(comm_);
    for (const auto& context : with_pool([](Pool& all) { return all.contexts; })) {
      if (context->world.size() < size_) continue;
      ranks_ = processes.ranks_in(context->processes, size_);
      if (ranks_.empty()) continue;
      cover_ = context;
      return;
    }
  }

  Membership take_subgroup(std::int64_t name) {
    Communicator group;
    attempt([&] {
      group = Communicator(cover_->world).subgroup(ranks_, "comm" + std::to_string(name));
    });
    vote();
    return failed_ ? Membership() : Membership{cover_, group};
  }

  Membership make_context() {
    cover_.reset();
    std::int64_t proposal = 0;
    const bool has_given_up = with_pool([](Pool& all) { return all.has_given_up; });
    attempt([&] {
      if (has_given_up) return;
      with_pool(remove_idle_contexts);
      proposal = std::random_device()();
      with_pool([&](Pool& all) {
        if (all.contexts.size() >= kMostContexts) {
          throw Failure(MPI_ERR_OTHER,
                        "too many communicators with different ranks are in use; call MPI_Barrier "
                        "on MPI_COMM_WORLD first, so that they can share its context");
        }
        proposal |= (all.serial + 1) << kRandomBits;
      });
      rehearse_start_up();
    });
    const auto [agreed_id, any_has_given_up] = vote(proposal, has_given_up);
    if (failed_ || any_has_given_up != 0) return {};

    std::shared_ptr<const SharedContext> made;
    attempt([&, id = agreed_id] {
      const Context context =
          Context::from_mpi_handle(mpi.from_fortran.comm_number(comm_), context_options());
      made = std::make_shared<SharedContext>(id, comm_, context.world());
    });
    vote();
    const std::lock_guard lock(pool().mutex);
    pool().has_given_up |= failed_;
    if (failed_) return {};
    pool().serial = std::max(pool().serial, made->id >> kRandomBits);
    const auto is_older = [&](const auto& context) { return context->id < made->id; };
    pool().contexts.insert(std::ranges::find_if(pool().contexts, is_older), made);
    count_context();
    return {made, made->world};
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  // Why this rank cannot go on.
  std::string complaint_;
  // As of the last vote.
  bool failed_ = false;
  // A context that holds all these ranks, and their numbers in it.
  std::shared_ptr<const SharedContext> cover_;
  std::vector<int> ranks_;
};

}  // namespace

Membership join(MPI_Comm comm, int rank, int size) { return SetUp(comm, rank, size).run(); }

void close_contexts() {
  with_pool([](Pool& all) { return std::exchange(all.contexts, {}); });
}

}  // namespace ringfold::detail::dropin
