// What this process has taken from the system.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ringfold::test {

// Those that are built, of the ones that forked ranks can use.
std::vector<std::string> guest_transports();

std::size_t count_entries(const char* folder);
std::size_t count_mappings(std::string_view name = {});

struct Footprint {
  bool operator==(const Footprint&) const = default;

  // Throws unless the process soon has just this much again.
  void expect_restored() const;

  std::size_t descriptors = count_entries("/proc/self/fd");
  std::size_t threads = count_entries("/proc/self/task");
  // A heap that grows after fork() is listed twice.
  std::size_t mappings = count_mappings() - count_mappings("[heap]");
};

// A field of /proc/self/status.
long status_kib(std::string_view field);
inline long resident_kib() { return status_kib("RssAnon:") + status_kib("RssShmem:"); }

// Of all threads.
double processor_seconds();

}  // namespace ringfold::test
