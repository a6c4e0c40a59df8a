#pragma once

#include <c10/core/Stream.h>

#include <memory>
#include <optional>

#include "adapters/torch/process.hpp"
#include "adapters/torch/work.hpp"

namespace ringfold::pytorch {

// A group that is tied to a CUDA device, with a stream of its own. It sees CUDA only through
// PyTorch's interface to any device, so it is the same code in every build.
class DeviceLane final : public Business, public std::enable_shared_from_this<DeviceLane> {
 public:
  // The group must have been prepared for the device.
  DeviceLane(Communicator group, c10::Device device);

  Communicator group() const { return group_; }
  c10::Device device() const { return stream_.device(); }

  // Enqueues the job behind what is on the current stream: on that stream itself, or on the lane's
  // own if it is `async`.
  WorkPtr launch(const Job& job, Ticket ticket, CallOptions options, bool async);

  // Waits on the host for both those streams, and then throws if a call has failed.
  void synchronize();
  void wind_up(Deadline deadline) override;

 private:
  bool drain(Deadline until);

  Communicator group_;
  const c10::Stream stream_;
};

}  // namespace ringfold::pytorch
