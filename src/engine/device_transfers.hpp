// Sends and receives on a device. Nothing there can search for a message, so they match in order.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/launch.hpp"

namespace ringfold::detail {

struct TransferArguments;

// Throws invalid_argument on what only the host can do, and unless a rank's sends to itself meet
// its receives from itself.
std::vector<device::Move> moves_for(std::span<const TransferArguments> transfers, int rank);

bool is_transfer(const transport::Envelope& envelope);

// "5 float32 elements with tag 3".
std::string describe_transfer(const transport::Envelope& envelope);

}  // namespace ringfold::detail
