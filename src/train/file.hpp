#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace ringfold::train::detail {

// A regular file that is open for reading. Errors name it.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, void* data, std::size_t bytes) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

// The next contents of a file, which stays as it is until commit() replaces it in one step.
class Replacement {
 public:
  explicit Replacement(std::string path);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  void append(const void* data, std::size_t bytes);
  // `confirm` runs after the slow part, at the last moment, and may throw to leave the file alone.
  void commit(const std::function<void()>& confirm);

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  // Where the path's links lead.
  std::string target_;
  std::string folder_;
  std::string draft_;
  bool draft_exists_ = false;
  int descriptor_ = -1;
};

}  // namespace ringfold::train::detail
