#include "engine/mesh/host_load.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <map>

#include "base/control_groups.hpp"
#include "base/wire.hpp"

namespace ringfold::detail {
namespace {

constexpr std::uint32_t kNoQuota = ~std::uint32_t{0};

// In thousandths of a processor.
std::uint32_t quota_for_record() {
  const std::optional<double> quota = processor_quota();
  return quota ? static_cast<std::uint32_t>(std::clamp(1000 * *quota, 1.0, 1e9)) : kNoQuota;
}

std::string affinity_mask() {
  std::array<cpu_set_t, 8> sets{};
  sched_getaffinity(0, sizeof sets, sets.data());
  const std::string_view mask(reinterpret_cast<const char*>(sets.data()), sizeof sets);
  return std::string(mask.substr(0, mask.find_last_not_of('\0') + 1));
}

int count_bits(const std::string& mask) {
  int count = 0;
  for (const char byte : mask) count += std::popcount(static_cast<unsigned char>(byte));
  return std::max(count, 1);
}

}  // namespace

std::optional<double> processor_quota(const std::filesystem::path& root) {
  std::optional<double> least;
  for (const std::filesystem::path& group : control_groups("cpu", root)) {
    double allowed = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> allowed >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> allowed;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (allowed > 0 && period > 0)
      least = std::min(least.value_or(allowed / period), allowed / period);
  }
  return least;
}

bool is_rationed() {
  const std::optional<double> quota = processor_quota();
  return quota && *quota < count_bits(affinity_mask());
}

std::string own_processor_record() {
  return WireWriter().value(quota_for_record()).text(affinity_mask()).bytes();
}

double crowding(const std::vector<std::string>& records) {
  std::string any;
  std::map<std::string, int> ranks_by_mask;
  std::uint32_t least_quota = kNoQuota;
  for (const std::string& record : records) {
    WireReader reader(record);
    least_quota = std::min(least_quota, reader.value<std::uint32_t>());
    const std::string mask(reader.text());
    ++ranks_by_mask[mask];
    any.resize(std::max(any.size(), mask.size()));
    for (std::size_t i = 0; i < mask.size(); ++i) any[i] = static_cast<char>(any[i] | mask[i]);
  }
  const double processors = std::min<double>(count_bits(any), least_quota / 1000.0);
  double worst = std::max(1.0, static_cast<double>(records.size()) / processors);
  // Ranks bound to the same processors crowd each other however many others are free.
  for (const auto& [mask, ranks] : ranks_by_mask) {
    worst = std::max(worst, static_cast<double>(ranks) / count_bits(mask));
  }
  return worst;
}

}  // namespace ringfold::detail
