#include "launches.hpp"

#include <algorithm>
#include <span>

#include "cuda/runtime/device_switch.hpp"

namespace ringfold::detail::nccl {
namespace {

using Streams = std::span<const cudaStream_t>;

void add_once(std::vector<cudaStream_t>& streams, cudaStream_t stream) {
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
}

// Makes all that follows on `waiters` wait for all that is now on `awaited`.
void order_after(Streams waiters, Streams awaited, int device) {
  if (waiters.empty() || awaited.empty()) return;
  device::DeviceSwitch switched;
  check_cuda(switched.to(device), "selecting the communicator's device");
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  for (cudaStream_t source : awaited) {
    check_cuda(cudaEventRecord(event, source), "recording an event on a transfer's stream");
    for (cudaStream_t waiter : waiters)
      check_cuda(cudaStreamWaitEvent(waiter, event, 0), "joining the streams of the transfers");
  }
}

}  // namespace

Lane::Lane(std::shared_ptr<Comm> comm)
    : comm_(std::move(comm)), group_(comm_->open_group()), clique_(comm_->clique()) {
  // Enqueues nothing, and throws if the group has failed. Unlike check(), it does not ask the
  // device.
  group_.exchange({}, {}, {.stream = cudaStream_t{}});
}

void Lane::add(Collective collective, cudaStream_t stream) {
  collectives_.emplace_back(std::move(collective), stream);
  add_once(collective_streams_, stream);
}

void Lane::add(const Outgoing& send, cudaStream_t stream) {
  sends_.push_back(send);
  add_once(transfer_streams_, stream);
}

void Lane::add(const Incoming& receive, cudaStream_t stream) {
  receives_.push_back(receive);
  add_once(transfer_streams_, stream);
}

std::size_t Lane::steps() const {
  return collectives_.size() + (transfer_streams_.empty() ? 0 : 1);
}

void Lane::launch(std::size_t step) {
  if (step == collectives_.size()) return launch_exchange();
  const auto& [collective, stream] = collectives_[step];
  collective(group_, {.stream = stream});
}

void Lane::launch_exchange() {
  const Streams carrier = Streams(transfer_streams_).first(1);
  const Streams others = Streams(transfer_streams_).subspan(1);
  order_after(carrier, others, comm_->device);
  group_.exchange(sends_, receives_, {.stream = carrier.front()});
  order_after(others, carrier, comm_->device);
}

bool Lane::shares_a_stream_with(const Lane& other) const {
  if (comm_->device != other.comm_->device) return false;
  for (const auto* ours : {&collective_streams_, &transfer_streams_}) {
    for (const auto* theirs : {&other.collective_streams_, &other.transfer_streams_}) {
      if (std::ranges::find_first_of(*ours, *theirs) != ours->end()) return true;
    }
  }
  return false;
}

Lane& Launches::lane_of(ncclComm_t handle) {
  std::shared_ptr<Comm> comm = find_comm(handle);
  const auto known = std::ranges::find(lanes_, comm, &Lane::comm_);
  if (known != lanes_.end()) return *known;
  Lane lane(std::move(comm));
  const auto sibling = std::find_if(lanes_.rbegin(), lanes_.rend(), [&](const Lane& other) {
    return other.clique_ == lane.clique_;
  });
  return *lanes_.insert(sibling == lanes_.rend() ? lanes_.end() : sibling.base(), std::move(lane));
}

void Launches::refuse_shared_streams() const {
  for (auto lane = lanes_.begin(); lane != lanes_.end(); ++lane) {
    for (auto other = lane + 1; other != lanes_.end() && other->clique_ == lane->clique_; ++other) {
      if (!lane->shares_a_stream_with(*other)) continue;
      fail(ncclInvalidUsage,
           "ranks {} and {} use the same stream, so the first would wait for the second for ever; "
           "give each a stream of its own",
           lane->rank(), other->rank());
    }
  }
}

// The ranks of a clique take turns: a launch blocks once its device's queue is full, and one rank's
// queue empties only if the others' kernels have been launched too.
void Launches::launch_in_turns() {
  for (auto first = lanes_.begin(); first != lanes_.end();) {
    auto last = first;
    std::size_t steps = 0;
    for (; last != lanes_.end() && last->clique_ == first->clique_; ++last)
      steps = std::max(steps, last->steps());
    for (std::size_t step = 0; step < steps; ++step) {
      for (Lane& lane : std::span(first, last)) {
        if (step < lane.steps()) lane.launch(step);
      }
    }
    first = last;
  }
}

void Launches::launch() {
  refuse_shared_streams();
  try {
    launch_in_turns();
  } catch (...) {
    if (lanes_.size() == 1 && lanes_.front().steps() == 1) throw;
    const std::string reason = "a launch failed in ncclGroupEnd: " + current_failure().message;
    for (Lane& lane : lanes_) lane.group_.abort(reason);
    throw;
  }
}

}  // namespace ringfold::detail::nccl
