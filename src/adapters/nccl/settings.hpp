// The few of NCCL's settings that mean something to ringfold.
#pragma once

#include "boundary.hpp"
#include "ringfold/startup.hpp"

namespace ringfold::detail::nccl {

// With the interface that NCCL_SOCKET_IFNAME selects, unless RINGFOLD_IFNAME is set.
Options options_from_environment();

// Checks the config, which may be null. Its other fields tune NCCL's own machinery.
bool is_blocking(const ncclConfig_t* config, bool otherwise);

}  // namespace ringfold::detail::nccl
