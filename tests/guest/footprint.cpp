#include "tests/guest/footprint.hpp"

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>

namespace ringfold::test {

std::vector<std::string> guest_transports() {
#ifdef UCX_IS_BUILT
  return {"shm", "tcp", "ucx"};
#else
  return {"shm", "tcp"};
#endif
}

std::size_t count_entries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

std::size_t count_mappings(std::string_view name) {
  std::size_t count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) count += line.find(name) != std::string::npos;
  return count;
}

void Footprint::expect_restored() const {
  // A thread that was joined stays listed for a moment.
  for (int naps = 0; naps < 5000; ++naps) {
    if (Footprint() == *this) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const auto describe = [](const Footprint& held) {
    return std::to_string(held.descriptors) + " descriptors, " + std::to_string(held.threads) +
           " threads and " + std::to_string(held.mappings) + " mappings";
  };
  throw std::logic_error("expected " + describe(*this) + ", got " + describe(Footprint()));
}

long status_kib(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with(field)) continue;
  return std::stol(line.substr(field.size()));
}

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace ringfold::test
