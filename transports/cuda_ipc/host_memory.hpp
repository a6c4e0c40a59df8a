// Host memory that kernels address. It is mapped here and only pinned by CUDA, so it stays readable
// after cudaDeviceReset() and while the process exits, when the group's threads may still poll it.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "transports/shm/region.hpp"

namespace ringfold::detail::device {

// Zeroed, with one address for the host and all devices. Where the driver cannot do that for memory
// that is not its own, it is the driver's.
std::shared_ptr<std::byte> allocate_host(std::size_t bytes, std::string_view purpose);

// Pins a mapping for all devices, and keeps it. The result is the host's address.
std::shared_ptr<std::byte> pin_region(std::shared_ptr<const shm::Region> region);

// What the current device calls this pinned memory.
std::byte* device_address(std::byte* pinned);

}  // namespace ringfold::detail::device
