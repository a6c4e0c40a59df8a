// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace ringfold::cli {

// The operating system's numbers of some hardware threads.
using Cpus = std::vector<int>;

// The physical cores in this process's CPU set, neighbours next to each other. Empty if unknown.
std::vector<Cpus> allowed_cores();

// Cuts `cores` into `ranks` disjoint shares of equal size, since the slowest rank sets the pace.
// Empty if there are more ranks than cores.
std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks);

// Confines the calling thread, and all that it starts later. Returns false if that is refused.
bool bind_to(const Cpus& cpus);

// Bytes of physical memory, or the limit of this process's control groups if that is lower.
// `root` is where /proc and /sys lie.
std::uint64_t memory_limit(const std::filesystem::path& root = "/");

}  // namespace ringfold::cli
