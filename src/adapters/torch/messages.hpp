// Sends and receives, which do not wait for collectives or for each other.
#pragma once

#include <limits>
#include <span>

#include "adapters/torch/collectives.hpp"
#include "adapters/torch/startup.hpp"
#include "adapters/torch/work.hpp"

namespace ringfold::pytorch {

// Kept from users, for the monitored barrier.
inline constexpr int kMonitorTag = std::numeric_limits<int>::max();

struct Message {
  bool sends;
  Tensor tensor;
  // Nothing, for a receive from any source.
  std::optional<int> peer;
  int tag;
};

void check_message(Seat seat, const Message& message);

// Starts one in host memory. A timeout runs only once the message is waited for; without one, the
// library's runs from now.
WorkPtr post(Communicator group, const Message& message, Ticket ticket, Timeout timeout);

// For a device, where messages that must not wait for each other are one launch.
Job exchange_job(std::vector<Message> messages);

}  // namespace ringfold::pytorch
