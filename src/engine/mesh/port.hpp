#pragma once

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// One end of a channel.
struct Port {
  transport::Channel* channel = nullptr;
  // In the world's numbering.
  int peer = 0;
  bool mapped = false;

  // Of the channel's polled message. Null until all of it is there, and never null after that.
  const std::byte* payload_of(const transport::Message& message, std::byte* landing) const {
    static constexpr std::byte kNothing{};
    if (message.data != nullptr) return message.data;
    return message.bytes == 0 ? &kNothing : channel->fetch(landing);
  }
};

}  // namespace ringfold::detail
