#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ringfold::detail {

// The folders of this process's control groups for a controller such as "cpu", and of all groups
// above them, since those bind it too. They may be of either version, and some may not exist.
// `root` is where /proc and /sys lie.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace ringfold::detail
