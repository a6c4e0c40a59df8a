#include "base/control_groups.hpp"

#include <fstream>
#include <string>

namespace ringfold::detail {

std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root) {
  const std::string wanted = "," + std::string(controller) + ",";
  std::vector<std::filesystem::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  // Each line is "number:controllers:/path". The second version lists no controllers.
  for (std::string number, controllers, path; std::getline(file, number, ':') &&
                                              std::getline(file, controllers, ':') &&
                                              std::getline(file, path);) {
    std::filesystem::path folder = root / "sys/fs/cgroup";
    if (!controllers.empty()) {
      if (("," + controllers + ",").find(wanted) == std::string::npos) continue;
      folder /= controller;
    }
    folders.push_back(folder);
    for (const auto& name : std::filesystem::path(path).relative_path()) {
      folders.push_back(folder /= name);
    }
  }
  return folders;
}

}  // namespace ringfold::detail
