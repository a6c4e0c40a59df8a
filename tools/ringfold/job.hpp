// For commands that run on several ranks: with --ranks they start their own, and otherwise they
// are one rank of their launcher's job.
#pragma once

#include <functional>

#include "command.hpp"
#include "launcher.hpp"
#include "ringfold/context.hpp"

namespace ringfold::cli {

class Job {
 public:
  // `own`, after the flags that a Job reads.
  static std::vector<Flag> flags_and(const std::vector<Flag>& own);

  explicit Job(const Arguments& arguments);

  // How many ranks share this host's memory.
  int local_ranks() const;

  // Whether rank 0 is among the ranks that belong to this process.
  bool has_first_rank() const;

  // Runs `rank_main` on every rank that belongs to this process. It gets a context for each
  // value of Options::reproducible in `modes`. Returns the exit status.
  int run(std::span<const std::optional<bool>> modes,
          const std::function<void(std::span<const Context>)>& rank_main);

 private:
  std::optional<LaunchOptions> launch_;
  Options options_;
  // They outlive a rank's exception, so that the launcher hears of the cause before the other ranks
  // see this one go and report that instead.
  std::vector<Context> contexts_;
};

// False only if a launcher started this process as a rank other than 0.
bool is_first_rank();

}  // namespace ringfold::cli
