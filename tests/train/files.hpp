// Scratch files for the tests of checkpoints.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/support/ranks.hpp"

namespace ringfold::test {

class Folder {
 public:
  Folder() { EXPECT(::mkdtemp(path_.data()) != nullptr); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  long files() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "ringfold-checkpoint-XXXXXX";
};

inline std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace ringfold::test
