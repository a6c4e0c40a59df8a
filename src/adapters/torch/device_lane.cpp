#include "adapters/torch/device_lane.hpp"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <thread>

#include "adapters/torch/errors.hpp"

namespace ringfold::pytorch {
namespace {

c10::impl::VirtualGuardImpl cuda() { return c10::impl::VirtualGuardImpl(c10::kCUDA); }

c10::Event event_on(c10::Stream stream) {
  c10::Event event(c10::kCUDA);
  event.record(stream);
  return event;
}

// CUDA's own wait knows neither a deadline nor an interruption.
bool poll(const c10::Event& event, Deadline until, const std::weak_ptr<DeviceLane>& lane) {
  const Deadline start = Clock::now();
  for (Deadline next_check = start + kBetweenSignalChecks; !event.query();) {
    const Deadline now = Clock::now();
    if (now >= until) return false;
    if (now >= next_check) {
      next_check = now + kBetweenSignalChecks;
      if (const auto alive = lane.lock(); alive && interrupted()) {
        alive->group().abort("it was interrupted");
      }
    }
    std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 8, kBetweenSignalChecks));
  }
  return true;
}

// It has its outcome once it is enqueued, as far as the host can tell: its future and wait() only
// make streams wait. A failure on the device is added when it is found.
class DeviceWork final : public Work {
 public:
  DeviceWork(const Job& job, Ticket ticket, c10::Stream stream, std::weak_ptr<DeviceLane> lane)
      : Work(job, ticket), stream_(stream), lane_(std::move(lane)) {}

  void enqueued(const std::exception_ptr& failure) {
    done_.record(stream_);
    complete(failure);
  }

  bool isCompleted() override {
    const bool passed = done_.query();
    look_for_failure();
    return passed;
  }

  // With a timeout, the host waits too.
  bool wait(std::chrono::milliseconds timeout) override {
    if (timeout.count() > 0) {
      const WithoutGil without_gil;
      const bool passed = poll(done_, deadline_in(timeout), lane_);
      throw_if_interrupted();
      if (!passed) fail_for_time(timeout);
    }
    look_for_failure();
    return Work::wait(timeout);
  }

  void synchronize() override {
    done_.block(cuda().getStream(stream_.device()));
    Work::synchronize();
  }

  void blockCurrentStream() override { synchronize(); }

  bool settle(Deadline) override { return true; }

 private:
  void look_for_failure() {
    try {
      if (const auto lane = lane_.lock()) lane->group().check();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!exception_) exception_ = current_failure();
    }
  }

  // The future makes its users wait for the stream that is current when it completes.
  void fulfil(c10::ivalue::Future& future) override {
    look_for_failure();
    const c10::StreamGuard guard(stream_);
    Work::fulfil(future);
  }

  const c10::Stream stream_;
  const std::weak_ptr<DeviceLane> lane_;
  c10::Event done_{c10::kCUDA};
};

}  // namespace

DeviceLane::DeviceLane(Communicator group, c10::Device device)
    : group_(std::move(group)),
      stream_(cuda().getStreamFromGlobalPool(device, /*isHighPriority=*/true)) {}

WorkPtr DeviceLane::launch(const Job& job, Ticket ticket, CallOptions options, bool async) {
  const c10::Stream current = cuda().getStream(device());
  const c10::Stream stream = async ? stream_ : current;
  if (stream != current) {
    event_on(current).block(stream);
    // Or else the caching allocator could hand their memory out while this stream still uses it.
    for (const Tensors* side : {&job.inputs, &job.outputs}) {
      for (const Tensor& tensor : *side) {
        cuda().recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
      }
    }
  }
  const c10::StreamGuard guard(stream);
  auto work = c10::make_intrusive<DeviceWork>(job, ticket, stream, weak_from_this());
  std::exception_ptr failure;
  try {
    options.stream = static_cast<Stream>(stream.native_handle());
    job.run(group_, options);
  } catch (...) {
    failure = current_failure();
  }
  work->enqueued(failure);
  return work;
}

bool DeviceLane::drain(Deadline until) {
  return poll(event_on(cuda().getStream(device())), until, weak_from_this()) &&
         poll(event_on(stream_), until, weak_from_this());
}

void DeviceLane::synchronize() {
  drain(Deadline::max());
  group_.check();
}

void DeviceLane::wind_up(Deadline deadline) try {
  if (!drain(deadline)) group_.abort("it is exiting, and a call on its device is unfinished");
} catch (const c10::Error& error) {
  group_.abort(error.what_without_backtrace());
}

}  // namespace ringfold::pytorch
