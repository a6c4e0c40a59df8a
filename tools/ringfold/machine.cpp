#include "machine.hpp"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/control_groups.hpp"

namespace ringfold::cli {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Only cores and packages, of the CPUs that this process may run on. Null if hwloc cannot tell.
Topology load_topology() {
  // The plugins find GPUs and PCI devices, and loading them takes longer than all the rest.
  constexpr const char* kPluginPath = "HWLOC_PLUGINS_PATH";
  const bool hide_plugins = std::getenv(kPluginPath) == nullptr;
  if (hide_plugins) ::setenv(kPluginPath, "", 1);
  hwloc_topology_t raw = nullptr;
  const bool created = hwloc_topology_init(&raw) == 0;
  if (hide_plugins) ::unsetenv(kPluginPath);

  Topology topology(created ? raw : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                    HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING |
                                    HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(raw) != 0) topology.reset();
  return topology;
}

}  // namespace

std::vector<Cpus> allowed_cores() {
  std::vector<Cpus> cores;
  const Topology topology = load_topology();
  if (!topology) return cores;
  const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology.get(), depth, 0); core != nullptr;
       core = core->next_cousin) {
    Cpus cpus;
    for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) >= 0;) cpus.push_back(cpu);
    if (!cpus.empty()) cores.push_back(std::move(cpus));
  }
  return cores;
}

std::vector<Cpus> share_cores(const std::vector<Cpus>& cores, int ranks) {
  const auto count = static_cast<std::size_t>(ranks);
  if (count > cores.size()) return {};
  std::vector<Cpus> shares(count);
  for (std::size_t rank = 0; rank < count; ++rank) {
    const std::size_t first = rank * cores.size() / count;
    for (std::size_t core = first; core < first + cores.size() / count; ++core) {
      shares[rank].insert(shares[rank].end(), cores[core].begin(), cores[core].end());
    }
  }
  return shares;
}

bool bind_to(const Cpus& cpus) {
  std::vector<cpu_set_t> mask(*std::max_element(cpus.begin(), cpus.end()) / CPU_SETSIZE + 1);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  return ::sched_setaffinity(0, bytes, mask.data()) == 0;
}

std::uint64_t memory_limit(const std::filesystem::path& root) {
  auto bytes = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const std::filesystem::path& group : detail::control_groups("memory", root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::uint64_t limit = 0; std::ifstream(group / file) >> limit)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace ringfold::cli
