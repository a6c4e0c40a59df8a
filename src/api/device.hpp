// Checks that a call's buffers lie where the call says that they do.
#pragma once

#include <string_view>

#include "engine/group.hpp"

namespace ringfold::detail {

// Where this is false there is nothing to check, and a small host call pays no more than this.
inline bool involves_device(const Group& group, const CallOptions& options) {
  return options.stream || group.device() != nullptr;
}

// After involves_device(). Also throws on a device call in a group that has no device.
void check_memory(const Group& group, const CallOptions& options, std::string_view name,
                  const std::byte* data);

// Throws on a device call.
void check_can_be_async(const CallOptions& options);

}  // namespace ringfold::detail
