#include "group.hpp"

#include <utility>

namespace ringfold::detail::nccl {
namespace {

struct OpenGroup {
  int depth = 0;
  Deferred deferred;
  std::optional<Failure> failure;
};

thread_local OpenGroup open_group;

}  // namespace

Deferred& start_group() noexcept {
  ++open_group.depth;
  return open_group.deferred;
}

void spoil_group(const Failure& failure) noexcept {
  if (open_group.depth > 0 && !open_group.failure) open_group.failure = failure;
}

ncclResult_t end_group(std::string_view function) noexcept {
  if (open_group.depth == 0) return report(function, {ncclInvalidUsage, "no group is open"});
  if (--open_group.depth > 0) return ncclSuccess;
  OpenGroup ended = std::exchange(open_group, {});
  try {
    if (ended.failure) throw Failure(*ended.failure);
    ended.deferred.launches.launch();
    return run_jobs(ended.deferred.jobs) ? ncclInProgress : ncclSuccess;
  } catch (...) {
    const Failure failure = current_failure();
    abandon_jobs(ended.deferred.jobs, failure);
    return report(function, failure);
  }
}

}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclGroupStart() {
  start_group();
  return ncclSuccess;
}
RINGFOLD_PNCCL(ncclGroupStart);

ncclResult_t ncclGroupEnd() { return end_group(__func__); }
RINGFOLD_PNCCL(ncclGroupEnd);

// It still ends the group, whose calls were not meant to run.
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t*) {
  const Failure failure{ncclInvalidUsage, "ringfold cannot estimate the time that a group takes"};
  spoil_group(failure);
  end_group(__func__);
  return report(__func__, failure);
}
RINGFOLD_PNCCL(ncclGroupSimulateEnd);
