#pragma once

#include "ringfold/transport.hpp"

namespace ringfold::detail {

// One end of a channel.
struct Port {
  transport::Channel* channel = nullptr;
  // In the world's numbering.
  int peer = 0;
  bool mapped = false;
};

}  // namespace ringfold::detail
