#include "process_tree.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace ringfold::cli {
namespace {

namespace fs = std::filesystem;

// 0 if the process has gone.
pid_t parent_of(const fs::path& process) {
  std::string stat;
  std::getline(std::ifstream(process / "stat"), stat, '\0');
  // "pid (name) state parent ...", where the name may hold any character.
  const std::size_t name_end = stat.rfind(')');
  pid_t parent = 0;
  if (name_end != std::string::npos) std::sscanf(&stat[name_end], ") %*c %d", &parent);
  return parent;
}

}  // namespace

std::vector<pid_t> descendants() {
  std::error_code error;
  // The /proc of another PID namespace would name the wrong processes.
  if (fs::read_symlink("/proc/self", error) != std::to_string(::getpid())) return {};

  std::map<pid_t, std::vector<pid_t>> children;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const pid_t pid = std::atoi(entry->path().filename().c_str());
    if (pid > 0) children[parent_of(entry->path())].push_back(pid);
  }
  std::vector<pid_t> found = children[::getpid()];
  for (std::size_t next = 0; next < found.size(); ++next) {
    if (const auto family = children.extract(found[next])) {
      found.insert(found.end(), family.mapped().begin(), family.mapped().end());
    }
  }
  return found;
}

}  // namespace ringfold::cli
