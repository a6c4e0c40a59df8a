// The calls of one group that wait on the host: start-up, splitting and finalising.
#pragma once

#include <functional>
#include <vector>

#include "comm.hpp"

namespace ringfold::detail::nccl {

struct Job {
  // Jobs with the same subject run in order, and all others side by side.
  std::shared_ptr<Comm> subject;
  // The communicator that the job creates, if any. It may be the subject.
  std::shared_ptr<Comm> product;
  // Runs on a thread of the adapter's.
  std::function<void()> work;
};

// Waits for the jobs whose subjects are blocking, and throws the first of their errors. Returns
// whether others were left running: their subjects and products are in progress until they end.
bool run_jobs(const std::vector<Job>& jobs);

// Leaves the failure in each product that is still waiting for its job.
void abandon_jobs(const std::vector<Job>& jobs, const Failure& failure) noexcept;

}  // namespace ringfold::detail::nccl
