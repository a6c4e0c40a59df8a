// For commands that run on several ranks: with --ranks they start their own, and otherwise they
// are one process of their launcher's job. A process holds one rank, or one on each of -t threads.
#pragma once

#include <functional>

#include "command.hpp"
#include "launcher.hpp"
#include "output_file.hpp"
#include "ringfold/context.hpp"

namespace ringfold::cli {

class Job {
 public:
  // All of it outlives the rank's exception. So the cause is reported before the other ranks see
  // this one go and report that instead, and before a release can wait for one of them.
  struct Rank {
    std::vector<Context> contexts;
    // For the command to fill.
    std::shared_ptr<void> resources;
  };
  using Modes = std::span<const std::optional<bool>>;
  using RankMain = std::function<void(Rank&)>;

  // `own`, after the flags that a Job reads.
  static std::vector<Flag> flags_and(const std::vector<Flag>& own);

  explicit Job(const Arguments& arguments);

  // How many ranks share this host's memory.
  int local_ranks() const;

  // The file that `flag` names, if rank 0 belongs to this process. Only that rank writes, and the
  // others may be on hosts without its directories.
  std::optional<OutputFile> output_file(const Arguments& arguments, const std::string& flag) const;

  // Runs `rank_main` on every rank that belongs to this process. It gets a context for each
  // value of Options::reproducible in `modes`. Returns the exit status.
  int run(Modes modes, const RankMain& rank_main);

 private:
  // What one process does. The second throws once any thread has, and leaves the others running.
  void run_alone(Modes modes, const RankMain& rank_main);
  void run_threads(Modes modes, const RankMain& rank_main);

  Options options_for(std::optional<bool> mode) const;

  std::optional<LaunchOptions> launch_;
  Options options_;
  // One for each thread.
  std::vector<Rank> ranks_;
};

// False only if a launcher started this process as a rank other than 0.
bool is_first_rank();

}  // namespace ringfold::cli
