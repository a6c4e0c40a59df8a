#pragma once

#include <optional>
#include <vector>

#include "device/backend.hpp"
#include "device/proxy.hpp"
#include "engine/stall.hpp"

namespace ringfold::detail {

// The host's part in a group's running kernels: it pumps their proxy, and turns what they report
// into the errors that a host call would give. For the holder of the driver's baton, except where
// stated.
class DeviceMonitor {
 public:
  DeviceMonitor(Roster& roster, device::Backend& backend);

  // Both from any thread.
  bool faulted() const;
  bool kept_waiting() const;

  // Returns whether anything moved.
  bool pump();

  // Throws what a kernel has found wrong, if anything.
  void raise_fault() const;
  // Throws if a rank that a kernel waits for is gone, disagrees or is out of time.
  void inspect(Deadline now);

  // Adds the call that the kernel is stuck in, if it is.
  void testify(Answer& answer) const;

  // Ends the kernels, present and future. Call it before the group's channels close.
  void stop() noexcept;

 private:
  struct Watch {
    Stall stall;
    // BlockStatus::waiting when the block was last judged.
    std::uint64_t judged = 0;
  };

  struct BlockWait {
    // World ranks.
    std::vector<int> awaited;
    transport::Envelope call;
    std::chrono::milliseconds timeout;

    Stall::Wait for_stall() const;
  };

  // Nothing if the wait that `waiting` stands for has ended.
  std::optional<BlockWait> wait_of(device::BlockStatus& block, std::uint64_t waiting) const;
  void inspect_block(device::BlockStatus& block, Watch& watch, Deadline now);

  Roster& roster_;
  device::Status& status_;
  std::span<device::BlockStatus> blocks_;
  std::vector<Watch> watches_;
  std::optional<device::Proxy> proxy_;
  bool pumped_since_inspection_ = false;
};

}  // namespace ringfold::detail
