// Starts the ranks of a job on this host and sees that all of them end.
#pragma once

#include <chrono>
#include <functional>

namespace ringfold::cli {

inline constexpr int kMaxLocalRanks = 4096;

struct LaunchOptions {
  int ranks = 1;
  // Give each rank its own physical cores, if there are enough.
  bool bind = true;
  // How long a process has between being asked to end and being killed.
  std::chrono::milliseconds grace = std::chrono::seconds(3);
  // If not 0, the job goes on after a failure while this many ranks have not failed.
  int min_ranks = 0;
  // With min_ranks: once that many have succeeded, those that still run are ended after this long.
  std::chrono::seconds linger = std::chrono::minutes(10);
  // Or at once and without a word, as they can only be stuck.
  bool ranks_end_together = false;
};

// Runs `rank_main` in one forked process a rank, with RANK, WORLD_SIZE, MASTER_ADDR and the like in
// its environment. It may exec, return an exit status or throw. Only the first rank to fail is
// reported, by its exception if it threw, and then all others are ended.
//
// With min_ranks, each failure is reported until one leaves too few. Stopped ranks are ended once
// no others are left, since those will have gone on without them.
//
// Returns that rank's status (128 + signal if it was killed), or 0, once every process of the job
// is gone. The caller has one thread, and exits next: signals that came late are left blocked.
int launch(const LaunchOptions& options, const std::function<int()>& rank_main);

}  // namespace ringfold::cli
