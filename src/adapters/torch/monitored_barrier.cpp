#include "adapters/torch/monitored_barrier.hpp"

#include "adapters/torch/errors.hpp"
#include "adapters/torch/messages.hpp"
#include "ringfold/error.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::pytorch {
namespace {

using std::chrono::milliseconds;

std::vector<int> find_missing(Communicator& group, milliseconds timeout) {
  const Deadline deadline = deadline_in(timeout);
  std::vector<Request> arrivals;
  for (int rank = 1; rank < group.size(); ++rank) {
    arrivals.push_back(group.receive_async({}, rank, kMonitorTag, {.timeout = kNoTimeout}));
  }
  std::vector<int> missing;
  for (int rank = 1; rank < group.size(); ++rank) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    if (!arrivals[rank - 1].wait_for(left)) missing.push_back(rank);
  }
  return missing;
}

void monitor(Communicator& group, milliseconds timeout, bool names_all) try {
  if (timeout.count() == 0 && group.size() > 1) {
    group.abort("Rank 0 timed out in monitoredBarrier, whose timeout is 0 ms");
  }
  std::vector<int> missing = find_missing(group, timeout);
  if (!missing.empty()) {
    if (!names_all) missing.resize(1);
    group.abort(c10::str(names_all ? "Ranks " : "Rank ", c10::Join(", ", missing),
                         " failed to pass monitoredBarrier in ", timeout.count(), " ms"));
  }
  for (int rank = 1; rank < group.size(); ++rank) group.send({}, rank, kMonitorTag);
} catch (const Error& error) {
  if (error.code() != ErrorCode::peer_failed) throw;
  throw Error(error.code(), c10::str("Rank ", error.culprit(),
                                     " failed to pass monitoredBarrier: ", error.what()));
}

void report_to_monitor(Communicator& group, milliseconds timeout) try {
  group.send({}, 0, kMonitorTag, {.timeout = timeout});
  group.receive({}, 0, kMonitorTag, {.timeout = timeout});
} catch (const Error& error) {
  throw Error(error.code(),
              c10::str("Rank ", group.rank(),
                       " successfully reached monitoredBarrier, but received errors while waiting "
                       "for send/recv from rank 0: ",
                       error.what()));
}

}  // namespace

void monitored_barrier(Communicator& group, milliseconds timeout, milliseconds patience,
                       bool names_all) {
  if (group.rank() == 0) return monitor(group, timeout, names_all);
  report_to_monitor(group, patience > kNoTimeout - timeout ? kNoTimeout : timeout + patience);
}

}  // namespace ringfold::pytorch
