#include <fmt/core.h>
#include <zlib.h>

#include <memory>

#include "failure.hpp"
#include "train/byte_source.hpp"

namespace ringfold::cli {

ByteSource open_bytes(const std::string& path) {
  const std::string problem = fmt::format("cannot read '{}'", path);
  gzFile opened = gzopen(path.c_str(), "rbe");
  if (opened == nullptr) throw system_failure(problem);
  const std::shared_ptr<gzFile_s> file(opened, gzclose);
  gzbuffer(opened, 128 << 10);
  return [=](std::span<std::uint8_t> bytes) {
    const std::size_t count = gzfread(bytes.data(), 1, bytes.size(), file.get());
    int code = Z_OK;
    gzerror(file.get(), &code);
    if (code == Z_OK) return count;
    if (code == Z_ERRNO) throw system_failure(problem);
    const char* cause = code == Z_BUF_ERROR   ? "is truncated: its gzip stream ends early"
                        : code == Z_MEM_ERROR ? "cannot be unpacked: there is no memory left"
                                              : "is damaged: its gzip stream does not check";
    throw Failure(fmt::format("'{}' {}", path, cause));
  };
}

}  // namespace ringfold::cli
