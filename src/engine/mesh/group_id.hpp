#pragma once

#include <cstdint>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

using GroupId = std::uint64_t;

// Not a group: its channels are the courier's.
inline constexpr GroupId kHealthId = 0;
inline constexpr GroupId kWorldId = 1;

// Leaves room for the channel, and is neither of the above.
constexpr GroupId group_id_from(std::uint64_t bits) { return bits >> 8 | GroupId{1} << 55; }

constexpr transport::ChannelId channel_id(GroupId group, int channel) {
  return group << 8 | static_cast<transport::ChannelId>(channel);
}

}  // namespace ringfold::detail
