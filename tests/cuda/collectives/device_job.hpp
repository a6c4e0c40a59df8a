// Starts a job whose ranks have devices. The test's own process never uses CUDA.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/cuda/collectives/gpu.hpp"
#include "tests/cuda/collectives/platform.hpp"

namespace ringfold::test {

// A way for the ranks' devices to be linked.
struct Path {
  // As a CallReport names it.
  std::string name;
  std::string setting;
  // Null puts all ranks on one host.
  int (*host_of)(int rank) = nullptr;
};

inline const Path kPeerAccess{"cuda_ipc", "auto"};
inline const Path kHostStaging{"host_staging", "shm"};
inline const Path kProxy{"tcp", "tcp"};
// Hosts of two ranks each. Every rank must have a neighbour.
inline const Path kMixed{"cuda_ipc+tcp", "auto", [](int rank) { return rank / 2; }};

// Runs the test case once for each of the three uniform paths.
Path each_path();

struct Job {
  int ranks = 2;
  Path path = kPeerAccess;
  Options options;
  Ranks kind = usual_ranks();
  // Ranks take the devices in turn. This limits how many are used.
  int devices = 8;
  // For each rank's Gpu.
  std::size_t bytes = 1 << 20;
  // Runs in the job's process before its ranks start.
  std::function<void()> set_up;
  // Otherwise the world comes without prepare_device().
  bool prepared = true;
  // A rank's leaving would end the others' waits, so it first waits until all are through.
  bool ranks_stay = true;
};

// Returns what went wrong, as run_ranks(). The job's first device call is a barrier, which must
// report the path. `body` starts once all ranks have passed it.
[[nodiscard]] std::string run_device_job(const Job& job, const std::function<void(Gpu&)>& body);

// The test fails if a rank does, and is skipped if there is no device.
void check_device_job(const Job& job, const std::function<void(Gpu&)>& body);

// As that, for ranks that start from nothing.
void check_bare_ranks(const Job& job, const std::function<void(int rank)>& body);

}  // namespace ringfold::test
