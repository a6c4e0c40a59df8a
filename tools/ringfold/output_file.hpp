#pragma once

#include <string>
#include <string_view>

namespace ringfold::cli {

// A file that a command writes when it has finished. Until then nothing is made or changed.
class OutputFile {
 public:
  // Throws a usage error that names `flag` if `path` could not be written.
  OutputFile(std::string_view flag, std::string path);

  // Replaces a regular file in one step, where its directory allows that.
  void write(std::string_view contents) const;

 private:
  std::string path_;
};

}  // namespace ringfold::cli
