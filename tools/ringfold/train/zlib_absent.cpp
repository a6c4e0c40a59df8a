#include <fmt/core.h>

#include <cstdio>
#include <memory>

#include "failure.hpp"
#include "train/byte_source.hpp"

namespace ringfold::cli {

ByteSource open_bytes(const std::string& path) {
  const std::string problem = fmt::format("cannot read '{}'", path);
  std::FILE* opened = std::fopen(path.c_str(), "rbe");
  if (opened == nullptr) throw system_failure(problem);
  const std::shared_ptr<std::FILE> file(opened, [](std::FILE* done) { std::fclose(done); });
  return [=, at_start = true](std::span<std::uint8_t> bytes) mutable {
    const std::size_t count = std::fread(bytes.data(), 1, bytes.size(), file.get());
    if (std::ferror(file.get()) != 0) throw system_failure(problem);
    if (at_start && count >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b) {
      throw Failure(fmt::format(
          "'{}' is gzipped, and ringfold was built without zlib; give --data the unpacked files, "
          "or install zlib1g-dev and build again",
          path));
    }
    at_start = false;
    return count;
  };
}

}  // namespace ringfold::cli
