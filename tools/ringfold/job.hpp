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

  // Runs `rank_main` on every rank that belongs to this process. Returns the exit status.
  int run(const std::function<void(Communicator)>& rank_main);

 private:
  std::optional<LaunchOptions> launch_;
  Options options_;
  // Outlives a rank's exception, so that the launcher hears of the cause before the other ranks
  // see this one go and report that instead.
  std::optional<Context> context_;
};

// False only if a launcher started this process as a rank other than 0.
bool is_first_rank();

}  // namespace ringfold::cli
