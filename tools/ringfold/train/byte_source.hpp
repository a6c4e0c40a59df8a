#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ringfold::cli {

// Fills the span with a file's next bytes, and returns how many there were: fewer only at the end.
// Throws a Failure that names the file and the cause.
using ByteSource = std::function<std::size_t(std::span<std::uint8_t>)>;

// A gzip file is known by its contents, and unpacked if this build has zlib.
ByteSource open_bytes(const std::string& path);

}  // namespace ringfold::cli
