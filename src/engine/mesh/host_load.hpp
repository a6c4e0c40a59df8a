// How many processors the ranks of one machine have between them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ringfold::detail {

// How many processors' time this process's control groups allow. `root` is where /proc and /sys
// lie.
std::optional<double> processor_quota(const std::filesystem::path& root = "/");

// Whether the quota runs out before the processors that this process may use are all busy.
bool is_rationed();

// The processors that this thread may use, packed for other ranks.
std::string own_processor_record();

// Ranks for each processor, given the records of all ranks of one machine; at least 1.
double crowding(const std::vector<std::string>& records);

}  // namespace ringfold::detail
