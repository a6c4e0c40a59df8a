#include "transports/shm/headroom.hpp"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>

#include "base/control_groups.hpp"

namespace ringfold::detail::shm {
namespace {

using std::filesystem::path;

// What the two versions of control groups call things.
struct Dialect {
  const char* limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};

constexpr Dialect kDialects[] = {
    {"memory.max", "memory.current", "active_file", "inactive_file"},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"}};

// The first version's way of saying that there is no limit is a number above this.
constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;

// The number after the word `key`, or with no key the number that the file starts with.
std::optional<std::uint64_t> read_number(const path& file, std::string_view key = {}) {
  std::ifstream text(file);
  for (std::string word; word != key && text >> word;) continue;
  std::uint64_t number = 0;
  return text >> number ? std::optional(number) : std::nullopt;
}

std::uint64_t group_headroom(const path& group, const Dialect& dialect) {
  const std::uint64_t limit = read_number(group / dialect.limit).value_or(kNoLimit);
  if (limit >= kNoLimit) return kNoLimit;
  // Cached files count as used, but make way.
  const path details = group / "memory.stat";
  const std::uint64_t room = limit + read_number(details, dialect.active_cache).value_or(0) +
                             read_number(details, dialect.inactive_cache).value_or(0);
  return room - std::min(room, read_number(group / dialect.usage).value_or(0));
}

}  // namespace

std::uint64_t memory_headroom(const path& root) {
  std::uint64_t least = kNoLimit;
  if (const auto kib = read_number(root / "proc/meminfo", "MemAvailable:")) least = *kib << 10;
  for (const path& group : control_groups("memory", root)) {
    for (const Dialect& dialect : kDialects)
      least = std::min(least, group_headroom(group, dialect));
  }
  return least;
}

}  // namespace ringfold::detail::shm
