#include "engine/device_watch.hpp"

#include <algorithm>
#include <utility>

#include "base/system.hpp"
#include "engine/group.hpp"

namespace ringfold::detail {
namespace {

using namespace std::chrono_literals;

// A kernel cannot wake a thread, so its reports are polled.
constexpr Clock::duration kBetweenInspections = 20ms;

// The proxy yields for so long after it last moved anything, and then takes naps that grow.
constexpr Clock::duration kYieldTime = 200us;
constexpr Clock::duration kLongestNap = 1ms;

}  // namespace

void DeviceWatch::Bell::ring() noexcept {
  const std::lock_guard lock(mutex_);
  rung_ = true;
  changed_.notify_one();
}

bool DeviceWatch::Bell::wait_for(std::chrono::nanoseconds longest) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest, [this] { return rung_; });
  return std::exchange(rung_, false);
}

DeviceWatch::~DeviceWatch() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  bell_->ring();
  thread_.join();
}

void DeviceWatch::start() {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = start_thread("ringfold-device", [this] { run(); });
}

void DeviceWatch::add(Group& group) {
  const std::lock_guard lock(mutex_);
  groups_.push_back(&group);
}

void DeviceWatch::remove(Group& group) noexcept {
  const std::lock_guard lock(mutex_);
  std::erase(groups_, &group);
}

void DeviceWatch::run() {
  Deadline last_moved;
  Deadline next_inspection;
  while (!stopping_) {
    const Deadline now = Clock::now();
    const bool inspects = now >= next_inspection;
    if (inspects) next_inspection = now + kBetweenInspections;

    bool pumps = false;
    bool troubled = false;
    {
      const std::lock_guard lock(mutex_);
      for (const Group* group : groups_) {
        pumps |= group->needs_proxy();
        troubled |= inspects && group->device_troubled();
      }
    }
    bool moved = false;
    if (pumps || troubled) {
      driver_.exclusively([&] {
        for (Group* group : groups_) moved |= group->tend_device(troubled);
      });
    }

    if (!moved && pumps && now - last_moved < kYieldTime) {
      std::this_thread::yield();
    } else if (moved || bell_->wait_for(pumps ? std::min((now - last_moved) / 4, kLongestNap)
                                              : next_inspection - now)) {
      last_moved = Clock::now();
    }
  }
}

}  // namespace ringfold::detail
