#pragma once

#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "adapters/torch/tensors.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::pytorch {

// One of PyTorch's calls, with its arguments checked. The same job serves the host and a device.
struct Job {
  using Body = std::function<void(Communicator&, const CallOptions&)>;

  // If it throws, the group has either counted the call or failed.
  void run(Communicator& group, const CallOptions& options) const;

  c10d::OpType type = c10d::OpType::UNKNOWN;
  // For the profiler.
  const char* title = nullptr;
  Tensors inputs;
  Tensors outputs;
  Body body;
};

}  // namespace ringfold::pytorch
