#include "description.hpp"

#include <charconv>
#include <type_traits>

#include "kernel_abi.hpp"

namespace ringfold::test::sim {
namespace {

std::uint64_t number(const std::string& text) {
  std::uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end) die("\"%s\" is not a number", text.c_str());
  return value;
}

struct Setting {
  std::vector<std::string> key;
  std::uint64_t value;

  template <class T>
  bool sets(std::string_view name, T& field) const {
    if (key[0] == name) field = static_cast<T>(value);
    return key[0] == name;
  }

  bool applies_to(PeerPath& path) const {
    return sets("access", path.access) || sets("native_atomics", path.native_atomics) ||
           sets("performance_rank", path.performance_rank) ||
           sets("loses_writes", path.loses_writes);
  }

  bool applies_to(Machine& machine) const {
    bool is_path = false;
    for (auto& row : machine.paths) {
      for (PeerPath& path : row) is_path = applies_to(path);
    }
    return is_path || sets("driver", machine.driver) || sets("devices", machine.devices) ||
           sets("multiprocessors", machine.multiprocessors) ||
           sets("blocks_per_multiprocessor", machine.blocks_per_multiprocessor) ||
           sets("threads_per_block", machine.threads_per_block) || sets("memory", machine.memory) ||
           sets("seed", machine.seed) || sets("protect_memory", machine.protect_memory) ||
           sets("implicit_synchronization", machine.implicit_synchronization) ||
           sets("patience_ms", machine.patience_ms);
  }

  bool applies_to(Description& description) const {
    if (key.size() == 1) return applies_to(description.machine);
    if (key.size() != 3) return false;
    if (key[0] == "fail") {
      description.injections.push_back(
          {key[1], static_cast<int>(number(key[2])), static_cast<cudaError_t>(value)});
      return true;
    }
    const std::uint64_t from = number(key[1]);
    const std::uint64_t to = number(key[2]);
    return from < kMaxDevices && to < kMaxDevices &&
           applies_to(description.machine.paths[from][to]);
  }
};

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

Description parse_description(std::string_view text) {
  Description description;
  for (const std::string& item : split(text, ',')) {
    const std::vector<std::string> sides = split(item, '=');
    if (sides.size() != 2 ||
        !Setting{split(sides[0], ':'), number(sides[1])}.applies_to(description)) {
      die("\"%s\" is not a setting of the machine", item.c_str());
    }
  }
  check(description.machine);
  return description;
}

void check(const Machine& machine) {
  if (machine.devices < 0 || machine.devices > kMaxDevices) {
    die("a machine has at most %d devices", kMaxDevices);
  }
  if (machine.multiprocessors < 1 || machine.blocks_per_multiprocessor < 1 ||
      machine.threads_per_block < 1 || machine.patience_ms < 1) {
    die("a machine needs a multiprocessor, a block, a thread and some patience");
  }
}

}  // namespace ringfold::test::sim
