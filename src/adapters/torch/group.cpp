#include "adapters/torch/group.hpp"

#include <numeric>

#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {

Group::Group(Context context, Communicator communicator, Timeout timeout)
    : seat_{communicator.rank(), communicator.size()},
      sequencer_(std::make_shared<Sequencer>(std::move(communicator))),
      context_(std::move(context)),
      timeout_(timeout_from(timeout)) {
  wind_up_at_exit(sequencer_);
}

Group::~Group() {
  if (!birthplace_.is_here()) {
    abandon(sequencer_);
    abandon(lanes_);
    abandon(context_);
    return;
  }
  const WithoutGil without_gil;
  sequencer_->dismiss_worker();
  sequencer_.reset();
  lanes_.clear();
  context_.reset();
}

void Group::check_process() const {
  if (!birthplace_.is_here())
    fail("ringfold: a forked child cannot use its parent's process group");
}

Context Group::context() const {
  check_process();
  const std::lock_guard lock(mutex_);
  if (!context_) fail("ringfold: the process group has been destroyed");
  return *context_;
}

Communicator Group::communicator() const {
  check_process();
  return sequencer_->group();
}

Timeout Group::timeout() const {
  const std::lock_guard lock(mutex_);
  return timeout_;
}

void Group::set_timeout(Timeout timeout) {
  const std::lock_guard lock(mutex_);
  timeout_ = timeout_from(timeout);
}

CallOptions Group::options_for(std::chrono::milliseconds own) const {
  return {.timeout = own.count() < 0 ? timeout() : timeout_from(own)};
}

void Group::check_device(c10::Device device) const {
  const std::lock_guard lock(mutex_);
  if (!lanes_.empty() && lanes_.begin()->second->device() != device) {
    refuse("the tensor is on ", device, ", but this rank of the group uses ",
           lanes_.begin()->second->device());
  }
}

// Nothing for the host.
std::optional<c10::Device> Group::device_of(const Job& job) const {
  std::optional<c10::Device> device;
  for (const Tensors* side : {&job.inputs, &job.outputs}) {
    for (const Tensor& tensor : *side) {
      if (device && tensor.device() != *device) {
        refuse("the call has tensors on ", *device, " and on ", tensor.device());
      }
      device = tensor.device();
    }
  }
  if (!device || device->is_cpu()) return std::nullopt;
  check_device(*device);
  return device;
}

// Bad arguments do not tell whether the call was meant for the host or the device, so on both.
void Group::skip_turn() {
  sequencer_->skip_turn();
  const std::lock_guard lock(mutex_);
  ++refusals_;
  if (const auto lane = lanes_.find(kWholeGroup); lane != lanes_.end()) {
    Communicator(lane->second->group()).skip();
  }
}

WorkPtr Group::collective(c10::function_ref<Job()> make_job, Manner manner) {
  check_process();
  Job job;
  std::optional<c10::Device> device;
  try {
    job = make_job();
    device = device_of(job);
  } catch (...) {
    skip_turn();
    throw;
  }
  ++sequence_;
  const CallOptions options = options_for(manner.timeout);
  // A sparse tensor goes through the host, from the thread whose stream it must follow.
  const bool on_device = device && job.type != c10d::OpType::_ALLREDUCE_SPARSE;
  std::unique_lock lock(mutex_);
  const bool batched = in_batch();
  lock.unlock();

  const WorkPtr work =
      on_device ? lane_for(*device)->launch(job, ticket(), options, manner.async || batched)
                : sequencer_->submit(std::move(job), ticket(), options, manner.async && !device);
  throw_if_interrupted();
  if (!manner.async) {
    if (const std::exception_ptr failure = work->exception()) std::rethrow_exception(failure);
  }
  if (!batched) return work;
  lock.lock();
  if (batch_ && on_device) {
    batch_->device = device;
    for (Tensor& output : work->result()) batch_->device_outputs.push_back(std::move(output));
  }
  // A device's work is covered by the one that ends the batch, unless it could not be launched.
  if (batch_ && (!on_device || work->exception())) batch_->works.push_back(work);
  return work;
}

WorkPtr Group::barrier(Manner manner) {
  const auto make_job = [&]() -> Job {
    try {
      for (const LanePtr& lane : all_lanes()) lane->synchronize();
    } catch (...) {
      rethrow_for_python();
    }
    return {
        .type = c10d::OpType::BARRIER,
        .title = "ringfold:barrier",
        .body = [](Communicator& group, const CallOptions& options) { group.barrier(options); }};
  };
  return collective(make_job, manner);
}

WorkPtr Group::message(const Message& message) try {
  check_message(seat_, message);
  if (message.tensor.is_cpu()) {
    WorkPtr work = post(communicator(), message, ticket(), timeout());
    const std::lock_guard lock(mutex_);
    if (in_batch()) batch_->works.push_back(work);
    return work;
  }
  check_process();
  const c10::Device device = message.tensor.device();
  check_device(device);
  if (const std::lock_guard lock(mutex_); in_batch()) {
    if (batch_->device.value_or(device) != device) {
      refuse("the batch has tensors on ", *batch_->device, " and on ", device);
    }
    batch_->device = device;
    batch_->device_messages.push_back(message);
    return {};
  }
  if (message.peer == seat_.rank) {
    refuse("a rank can send a CUDA tensor to itself only in batch_isend_irecv");
  }
  const CallOptions options = options_for(c10d::kUnsetTimeout);
  if (prepared_) return lane_for(device)->launch(exchange_job({message}), ticket(), options, true);
  Message in_pair = message;
  in_pair.peer = *message.peer < seat_.rank ? 0 : 1;
  return lane_for(device, *message.peer)->launch(exchange_job({in_pair}), ticket(), options, true);
} catch (...) {
  // PyTorch does not end a batch that raised.
  std::optional<Batch> drop_when_unlocked;
  const std::lock_guard lock(mutex_);
  if (in_batch()) batch_.swap(drop_when_unlocked);
  throw;
}

void Group::begin_batch() {
  // One that is still open was left by an exception.
  std::optional<Batch> fresh(Batch{.owner = std::this_thread::get_id()});
  const std::lock_guard lock(mutex_);
  batch_.swap(fresh);
}

WorkPtr Group::end_batch() {
  std::unique_lock lock(mutex_);
  Batch batch = std::exchange(batch_, std::nullopt).value_or(Batch{});
  lock.unlock();
  if (batch.device) {
    Job job = exchange_job(std::move(batch.device_messages));
    job.outputs.insert(job.outputs.end(), batch.device_outputs.begin(), batch.device_outputs.end());
    batch.works.push_back(
        lane_for(*batch.device)->launch(job, ticket(), options_for(c10d::kUnsetTimeout), true));
  }
  return all_of(std::move(batch.works), ticket());
}

Group::LanePtr Group::lane_for(c10::Device device, int peer) try {
  const auto find = [&] {
    const std::lock_guard lock(mutex_);
    const auto found = lanes_.find(peer);
    return found != lanes_.end() ? found->second : nullptr;
  };
  if (LanePtr lane = find()) return lane;
  const WithoutGil without_gil;
  const std::lock_guard one_at_a_time(preparing_);
  if (LanePtr lane = find()) return lane;

  // A group of its own, so that the start-up calls stay out of the order of host calls.
  std::vector<int> ranks(seat_.size);
  std::iota(ranks.begin(), ranks.end(), 0);
  if (peer != kWholeGroup) ranks = {std::min(peer, seat_.rank), std::max(peer, seat_.rank)};
  Communicator group = communicator().subgroup(ranks, peer == kWholeGroup ? "cuda" : "cuda-pair");
  group.prepare_device(device.index());
  auto lane = std::make_shared<DeviceLane>(group, device);
  wind_up_at_exit(lane);
  const std::lock_guard lock(mutex_);
  for (std::uint64_t i = 0; i < refusals_ && peer == kWholeGroup; ++i) group.skip();
  return lanes_[peer] = std::move(lane);
} catch (...) {
  rethrow_for_python();
}

std::vector<Group::LanePtr> Group::all_lanes() const {
  std::vector<LanePtr> all;
  const std::lock_guard lock(mutex_);
  all.reserve(lanes_.size());
  for (const auto& [peer, lane] : lanes_) all.push_back(lane);
  return all;
}

void Group::check() const {
  communicator().check();
  for (const LanePtr& lane : all_lanes()) lane->group().check();
}

Statistics Group::statistics() const {
  Statistics totals = communicator().statistics();
  for (const LanePtr& lane : all_lanes()) {
    const Statistics more = lane->group().statistics();
    totals.calls += more.calls;
    totals.sent_bytes += more.sent_bytes;
    totals.bound_bytes += more.bound_bytes;
  }
  return totals;
}

void Group::abort(std::string_view reason) {
  if (!birthplace_.is_here()) return;
  const WithoutGil without_gil;
  sequencer_->abort(reason);
  abort_lanes(reason);
}

void Group::abort_lanes(std::string_view reason) {
  for (const LanePtr& lane : all_lanes()) lane->group().abort(reason);
}

void Group::drain() try {
  if (!birthplace_.is_here()) return;
  const WithoutGil without_gil;
  sequencer_->drain(Deadline::max());
  for (const LanePtr& lane : all_lanes()) lane->synchronize();
  throw_if_interrupted();
} catch (...) {
  rethrow_for_python();
}

void Group::close() {
  if (!birthplace_.is_here()) return;
  if (const WithoutGil without_gil; !sequencer_->drain(deadline_in(kGrace))) {
    abort("it destroyed the group, and a call that it never waited for is unfinished");
    TORCH_WARN("ringfold: the group is aborted, as a call was still unfinished ", kGrace.count(),
               " s after it was destroyed; wait for calls first");
  }
  try {
    drain();
  } catch (const c10::DistBackendError& error) {
    // Nothing else would tell of a last call that failed on the device.
    TORCH_WARN("ringfold: the group is closed, but ", error.what_without_backtrace());
  }
  const WithoutGil without_gil;
  sequencer_->dismiss_worker();
  sequencer_->release_group();
  std::optional<Context> release_when_unlocked;
  std::map<int, LanePtr> close_when_unlocked;
  const std::lock_guard lock(mutex_);
  lanes_.swap(close_when_unlocked);
  context_.swap(release_when_unlocked);
}

}  // namespace ringfold::pytorch
