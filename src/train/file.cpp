#include "file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(const char* verb, const std::string& path, int number) {
  fail(ErrorCode::system, "cannot {} '{}': {}", verb, path,
       std::generic_category().message(number));
}

// Renaming would replace a link instead of what it leads to, which need not exist yet.
fs::path follow_links(const std::string& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code no_link;
    const fs::path next = fs::read_symlink(target, no_link);
    if (no_link) return target;
    target = target.parent_path() / next;
  }
  fail_to("write", path, ELOOP);
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  // Opening a pipe would otherwise wait for a writer.
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_to("read", path_, errno);
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(ErrorCode::invalid_argument, "cannot read '{}': it is not a regular file", path_);
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(std::uint64_t offset, void* data, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(descriptor_, static_cast<char*>(data) + done, bytes - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail_to("read", path_, errno);
    require(count != 0, "'{}' was truncated while it was read", path_);
    if (count > 0) done += count;
  }
}

Replacement::Replacement(std::string path) : path_(std::move(path)) {
  const fs::path target = follow_links(path_);
  target_ = target;
  folder_ = target.has_parent_path() ? target.parent_path() : ".";
  draft_ = fmt::format("{}/ringfold-{}-{}.tmp", folder_, ::gettid(),
                       std::chrono::system_clock::now().time_since_epoch().count());
  struct stat old {};
  const bool exists = ::stat(target_.c_str(), &old) == 0;
  require(target.has_filename() && (!exists || S_ISREG(old.st_mode)),
          "cannot write '{}': it is not a regular file", path_);

  // A file without a name vanishes if the process is killed. Not every file system has them.
  if (::access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = ::open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    descriptor_ = ::open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_with_errno();
    draft_exists_ = true;
  }
  if (exists) ::fchmod(descriptor_, old.st_mode & 0777);
}

Replacement::~Replacement() {
  ::close(descriptor_);
  if (draft_exists_) ::unlink(draft_.c_str());
}

void Replacement::fail_with_errno() const { fail_to("write", path_, errno); }

void Replacement::append(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done, bytes - done);
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) done += count;
  }
}

void Replacement::commit(const std::function<void()>& confirm) {
  if (::fsync(descriptor_) != 0) fail_with_errno();
  if (!draft_exists_) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", descriptor_);
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_with_errno();
    }
    draft_exists_ = true;
  }
  confirm();
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno();
  draft_exists_ = false;
  // Without this a power cut may bring the old file back, but whole, so it may fail.
  if (const int folder = ::open(folder_.c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    ::fsync(folder);
    ::close(folder);
  }
}

}  // namespace ringfold::train::detail
