// ncclGroupStart and ncclGroupEnd. Each thread has a group of its own.
#pragma once

#include "jobs.hpp"
#include "launches.hpp"

namespace ringfold::detail::nccl {

// What the outermost ncclGroupEnd will do.
struct Deferred {
  Launches launches;
  std::vector<Job> jobs;
};

Deferred& start_group() noexcept;

// Makes the outermost ncclGroupEnd do nothing and fail likewise.
void spoil_group(const Failure& failure) noexcept;

ncclResult_t end_group(std::string_view function) noexcept;

// Lets `defer` check a call's arguments and add it to the thread's group. Outside a group, the call
// is a group by itself.
template <typename Defer>
ncclResult_t grouped(std::string_view function, Defer defer) noexcept {
  Deferred& deferred = start_group();
  try {
    defer(deferred);
  } catch (...) {
    const Failure failure = current_failure();
    spoil_group(failure);
    end_group(function);
    return report(function, failure);
  }
  return end_group(function);
}

}  // namespace ringfold::detail::nccl
