// A group's device side: see DeviceRunner for its launches, and DeviceMonitor for their running.

#include <thread>

#include "base/errors.hpp"
#include "engine/device_monitor.hpp"
#include "engine/device_runner.hpp"
#include "engine/group.hpp"

namespace ringfold::detail {

void Group::attach_device(std::unique_ptr<DeviceRunner> runner) {
  runtime_->driver.exclusively([&] {
    if (failure_) return;
    try {
      monitor_ = std::make_unique<DeviceMonitor>(roster_, runner->backend());
      owned_device_ = std::move(runner);
      device_.store(owned_device_.get(), std::memory_order_release);
      runtime_->device_watch.add(*this);
    } catch (...) {
      fail_with_current_error();
    }
  });
  check();
}

// The watch still runs, so the wait for a peer is as bounded as any other.
void Group::detach_device() noexcept {
  while (!owned_device_->backend().drained()) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  runtime_->driver.exclusively([this] {
    // The last kernel's peers may be waiting to hear why it ended.
    if (monitor_->faulted()) tend_device(true);
    runtime_->device_watch.remove(*this);
  });
}

CallReport Group::launch(const std::function<CallReport(DeviceRunner&)>& enqueue) {
  check();
  try {
    return enqueue(*device());
  } catch (...) {
    const Error error = current_error();
    if (error.code() != ErrorCode::invalid_argument) end_with(error);
    throw Error(error);
  }
}

bool Group::needs_proxy() const { return !failed() && device()->needs_proxy(); }

bool Group::device_troubled() const {
  return !failed() && (monitor_->faulted() || monitor_->kept_waiting());
}

bool Group::tend_device(bool inspects) noexcept {
  if (failure_) return false;
  try {
    if (!inspects || !device_troubled()) return needs_proxy() && monitor_->pump();
    monitor_->raise_fault();
    runtime_->mesh.notice_departures();
    const bool moved = monitor_->pump();
    runtime_->health.listen();
    heed_failures();
    monitor_->inspect(Clock::now());
    return moved;
  } catch (...) {
    fail_with_current_error();
    return false;
  }
}

Statistics Group::device_statistics() const {
  if (device() == nullptr) return {};
  device::Status& status = device()->backend().status();
  const auto load = [](std::uint64_t& total) { return std::atomic_ref(total).load(); };
  return {load(status.calls), load(status.sent_bytes), load(status.bound_bytes)};
}

}  // namespace ringfold::detail
