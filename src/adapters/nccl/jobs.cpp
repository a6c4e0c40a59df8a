#include "jobs.hpp"

#include <algorithm>
#include <thread>

namespace ringfold::detail::nccl {
namespace {

// The jobs of one subject.
using Chain = std::vector<Job>;

std::vector<Chain> chains_of(const std::vector<Job>& jobs) {
  std::vector<Chain> chains;
  for (const Job& job : jobs) {
    const auto chain = std::ranges::find_if(
        chains, [&](const Chain& other) { return other.front().subject == job.subject; });
    (chain != chains.end() ? *chain : chains.emplace_back()).push_back(job);
  }
  return chains;
}

// Goes on after a failure, because other ranks may be waiting in the later jobs.
std::optional<Failure> run_chain(const Chain& chain) {
  std::optional<Failure> first;
  for (const Job& job : chain) {
    try {
      job.work();
    } catch (...) {
      const Failure failure = current_failure();
      (job.product ? job.product : job.subject)->fail_with(failure);
      if (!first) first = failure;
    }
  }
  return first;
}

// Detached, since nothing can interrupt a start-up and ncclCommAbort must not wait for one.
void run_in_background(const Chain& chain) {
  const auto done = std::make_shared<std::atomic<bool>>(false);
  for (const Job& job : chain) {
    job.subject->busy_until(done);
    if (job.product) job.product->busy_until(done);
  }
  try {
    std::thread([own = chain, done]() mutable {
      run_chain(own);
      // The jobs hold groups, whose end belongs to ncclCommDestroy.
      own.clear();
      *done = true;
    }).detach();
  } catch (...) {
    *done = true;
    throw;
  }
}

}  // namespace

bool run_jobs(const std::vector<Job>& jobs) {
  const std::vector<Chain> chains = chains_of(jobs);
  std::vector<std::optional<Failure>> failures(chains.size());
  bool left_running = false;
  {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < chains.size(); ++i) {
      if (chains[i].front().subject->blocking) {
        threads.emplace_back([&, i] { failures[i] = run_chain(chains[i]); });
      } else {
        run_in_background(chains[i]);
        left_running = true;
      }
    }
  }
  for (const std::optional<Failure>& failure : failures) {
    if (failure) throw Failure(*failure);
  }
  return left_running;
}

void abandon_jobs(const std::vector<Job>& jobs, const Failure& failure) noexcept {
  for (const Job& job : jobs) {
    if (job.product && job.product->in_progress()) job.product->fail_with(failure);
  }
}

}  // namespace ringfold::detail::nccl
