#pragma once

#include <algorithm>
#include <chrono>

namespace ringfold::detail {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// Saturates, so that a huge timeout means never.
inline Deadline deadline_after(std::chrono::milliseconds timeout, Deadline from = Clock::now()) {
  const auto room = std::chrono::duration_cast<std::chrono::milliseconds>(Deadline::max() - from);
  return timeout >= room ? Deadline::max() : from + timeout;
}

// The time left as a timeout for poll(2): rounded up, and at most a minute.
inline int poll_timeout(Deadline deadline) {
  const auto left =
      std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::minutes(1));
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace ringfold::detail
