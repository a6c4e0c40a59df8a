#include "output_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

// Leaves the reason in errno. Only making a file shows for certain that one can be made. It has
// another name, since whoever waits for this one must not find it empty.
bool can_write(const std::string& path) {
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0) {
    errno = EISDIR;
    return !S_ISDIR(status.st_mode) && ::access(path.c_str(), W_OK) == 0;
  }
  if (errno != ENOENT || path.empty()) return false;
  std::filesystem::path target = path;
  while (is_symlink(target)) target = target.parent_path() / read_symlink(target);
  std::string probe = target.parent_path() / ".ringfold-XXXXXX";
  const int file = ::mkstemp(probe.data());
  if (file < 0) return false;
  ::close(file);
  ::unlink(probe.c_str());
  return true;
}

bool write_and_close(std::FILE* file, std::string_view contents) {
  if (file == nullptr) return false;
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

OutputFile::OutputFile(std::string_view flag, std::string path) : path_(std::move(path)) {
  const std::string problem = fmt::format("{}: cannot write '{}'", flag, path_);
  if (!can_write(path_)) throw system_failure(problem, kExitUsage);
}

void OutputFile::write(std::string_view contents) const {
  const std::string problem = fmt::format("cannot write '{}'", path_);
  const std::string draft = fmt::format("{}.{}.tmp", path_, ::getpid());
  // Renaming would replace a link, a pipe or a device instead of writing through it.
  struct stat status {};
  const bool replace = ::lstat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  if (std::FILE* file = replace ? std::fopen(draft.c_str(), "wxe") : nullptr) {
    ::fchmod(::fileno(file), status.st_mode);
    if (!write_and_close(file, contents)) {
      const int cause = errno;
      ::unlink(draft.c_str());
      errno = cause;
      throw system_failure(problem);
    }
    if (std::rename(draft.c_str(), path_.c_str()) == 0) return;
    ::unlink(draft.c_str());  // The file may be a mount point.
  }
  if (!write_and_close(std::fopen(path_.c_str(), "we"), contents)) throw system_failure(problem);
}

}  // namespace ringfold::cli
