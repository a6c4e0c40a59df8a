#include "job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

// 0 if it is not set. Judging these variables is left to the library.
int launcher_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : std::atoi(value);
}

}  // namespace

std::vector<Flag> Job::flags_and(const std::vector<Flag>& own) {
  std::vector<Flag> flags = {
      {"--ranks", "N", "Start N ranks on this host [join the launcher's job]"},
      {"--no-bind", "", "With --ranks: do not bind ranks to cores"},
      {"--transport", "NAME", "auto, or a transport from 'ringfold info' [auto]"}};
  flags.insert(flags.end(), own.begin(), own.end());
  return flags;
}

Job::Job(const Arguments& arguments) {
  options_.transport = arguments.text("--transport").value_or("");
  const auto ranks = arguments.integer("--ranks", 1, kMaxLocalRanks);
  if (!ranks) return;
  for (const char* name : {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const int size = launcher_variable(name); size > 1) {
      throw usage_error(fmt::format(
          "--ranks would start a separate job from each rank of this one ({} is {}); leave it out",
          name, size));
    }
  }
  launch_ = {.ranks = *ranks, .bind = !arguments.has("--no-bind")};
}

int Job::local_ranks() const {
  return launch_ ? launch_->ranks : std::max(1, launcher_variable("LOCAL_WORLD_SIZE"));
}

bool Job::has_first_rank() const { return launch_ || is_first_rank(); }

int Job::run(std::span<const std::optional<bool>> modes,
             const std::function<void(std::span<const Context>)>& rank_main) {
  const auto join = [&] {
    for (const std::optional<bool> mode : modes) {
      options_.reproducible = mode;
      contexts_.push_back(Context::from_environment(options_));
    }
    rank_main(contexts_);
    contexts_.clear();
    return 0;
  };
  return launch_ ? launch(*launch_, join) : join();
}

bool is_first_rank() { return launcher_variable("RANK") == 0; }

}  // namespace ringfold::cli
