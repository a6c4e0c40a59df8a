#include "job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

// The number that it starts with, as Slurm writes "4(x2)"; 0 if it is not set. Judging these
// variables is left to the library.
int launcher_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : std::atoi(value);
}

// The first of them that is set.
int launcher_variable(std::initializer_list<const char*> names) {
  const auto* name = std::ranges::find_if(names, [](auto* one) { return std::getenv(one); });
  return name == names.end() ? 0 : launcher_variable(*name);
}

void require_no_outer_job() {
  const auto require_one_rank = [](const char* name) {
    if (const int size = launcher_variable(name); size > 1) {
      throw usage_error(fmt::format(
          "--ranks would start a separate job from each rank of this one ({} is {}); leave it out",
          name, size));
    }
  };
  const auto sizes = {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
  for (const char* name : sizes) require_one_rank(name);
  // A step's tasks do not each run this command if another launcher was started within the step,
  // or if it was typed into the shell of `srun --pty`.
  if (launcher_variable(sizes) == 0 && std::getenv("SLURM_PTY_PORT") == nullptr)
    require_one_rank("SLURM_STEP_NUM_TASKS");
}

void release(Job::Rank& rank) {
  rank.resources.reset();
  rank.contexts.clear();
}

// Runs body(0) to body(count - 1), each on a thread. The first exception is rethrown at once, since
// the other threads may wait for its thread for ever.
void on_threads(int count, const std::function<void(int)>& body) {
  struct Shared {
    std::function<void(int)> body;
    int running = 0;
    std::exception_ptr error;
    std::mutex mutex;
    std::condition_variable changed;
  };
  const auto shared = std::make_shared<Shared>();
  shared->body = body;
  shared->running = count;
  std::vector<std::thread> threads;
  try {
    for (int index = 0; index < count; ++index) {
      threads.emplace_back([shared, index] {
        std::exception_ptr error;
        try {
          shared->body(index);
        } catch (...) {
          error = std::current_exception();
        }
        const std::lock_guard lock(shared->mutex);
        if (!shared->error) shared->error = std::move(error);
        --shared->running;
        shared->changed.notify_one();
      });
    }
    std::unique_lock lock(shared->mutex);
    shared->changed.wait(lock, [&] { return shared->running == 0 || shared->error; });
    if (shared->error) std::rethrow_exception(shared->error);
  } catch (...) {
    for (std::thread& thread : threads) thread.detach();
    throw;
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

std::vector<Flag> Job::flags_and(const std::vector<Flag>& own) {
  std::vector<Flag> flags = {
      {"--ranks", "N", "Start N ranks on this host [join the launcher's job]"},
      {"-t,--nthreads", "N", "Ranks in each process, as threads [1]"},
      {"--no-bind", "", "With --ranks: do not bind ranks to cores"},
      {"--transport", "NAME", "auto, or a transport from 'ringfold info' [auto]"}};
  flags.insert(flags.end(), own.begin(), own.end());
  return flags;
}

Job::Job(const Arguments& arguments) {
  options_.transport = arguments.text("--transport").value_or("");
  const int threads = arguments.integer("--nthreads", 1, kMaxLocalRanks).value_or(1);
  ranks_.resize(threads);
  const auto ranks = arguments.integer("--ranks", 1, kMaxLocalRanks);
  if (!ranks) return;
  require_no_outer_job();
  if (*ranks % threads != 0) {
    throw usage_error(fmt::format("--ranks {} is no multiple of --nthreads {}", *ranks, threads));
  }
  launch_ = {.ranks = *ranks / threads, .bind = !arguments.has("--no-bind")};
  if (const auto least = arguments.integer("--min-ranks", 1, *ranks)) {
    launch_->min_ranks = (*least + threads - 1) / threads;
    launch_->ranks_end_together = true;
  }
}

int Job::local_ranks() const {
  const int processes =
      launch_ ? launch_->ranks
              : std::max(1, launcher_variable({"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                               "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}));
  return processes * static_cast<int>(ranks_.size());
}

std::optional<OutputFile> Job::output_file(const Arguments& arguments,
                                           const std::string& flag) const {
  const auto path = arguments.text(flag);
  if (!path || !(launch_ || is_first_rank())) return std::nullopt;
  return OutputFile(flag, *path);
}

int Job::run(Modes modes, const RankMain& rank_main) {
  const bool has_threads = ranks_.size() > 1;
  const auto process_main = [&] {
    has_threads ? run_threads(modes, rank_main) : run_alone(modes, rank_main);
    return 0;
  };
  if (launch_) return launch(*launch_, process_main);
  try {
    return process_main();
  } catch (const std::exception& error) {
    if (!has_threads) throw;
    // Other threads may still use what unwinding would destroy.
    complain(error.what());
    std::_Exit(exit_status(error));
  }
}

Options Job::options_for(std::optional<bool> mode) const {
  Options options = options_;
  options.reproducible = mode;
  return options;
}

void Job::run_alone(Modes modes, const RankMain& rank_main) {
  Rank& rank = ranks_.front();
  for (const std::optional<bool> mode : modes)
    rank.contexts.push_back(Context::from_environment(options_for(mode)));
  rank_main(rank);
  release(rank);
}

void Job::run_threads(Modes modes, const RankMain& rank_main) {
  // The launcher knows only of processes, so those meet first, to share an id for each context.
  Communicator processes = Context::from_environment(options_).world();
  Options rendezvous = options_;
  if (launch_ || processes.size() == 1) rendezvous.interface_name = "lo";
  std::vector<UniqueId> ids(modes.size());
  if (processes.rank() == 0) {
    for (UniqueId& id : ids) id = UniqueId::create(rendezvous);
  }
  processes.broadcast(ids, 0);

  const int threads = static_cast<int>(ranks_.size());
  const int first = processes.rank() * threads;
  const int size = processes.size() * threads;
  on_threads(threads, [this, modes, &rank_main, ids, first, size](int thread) {
    Rank& rank = ranks_[thread];
    for (std::size_t i = 0; i < modes.size(); ++i) {
      rank.contexts.push_back(
          Context::from_unique_id(ids[i], first + thread, size, options_for(modes[i])));
    }
    rank_main(rank);
    release(rank);
  });
}

bool is_first_rank() {
  return launcher_variable({"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) == 0;
}

}  // namespace ringfold::cli
