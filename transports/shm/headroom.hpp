#pragma once

#include <cstdint>
#include <filesystem>

namespace ringfold::detail::shm {

// The bytes that this process can still commit, as far as the host and its control groups tell.
// The kernel does not refuse more shared memory than that: it kills a process instead.
// `root` is where /proc and /sys lie.
std::uint64_t memory_headroom(const std::filesystem::path& root = "/");

}  // namespace ringfold::detail::shm
