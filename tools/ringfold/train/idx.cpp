#include "train/idx.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "failure.hpp"
#include "parse.hpp"
#include "train/byte_source.hpp"

namespace ringfold::cli {
namespace {

constexpr std::uint8_t kUnsignedByte = 0x08;
constexpr std::size_t kChunk = 1 << 20;

[[noreturn]] void refuse(const std::string& path, std::string_view cause) {
  throw Failure(fmt::format("'{}' {}", path, cause));
}

// Null for a code that the format does not have.
const char* type_name(std::uint8_t code) {
  switch (code) {
    case kUnsignedByte: return "unsigned bytes";
    case 0x09: return "signed bytes";
    case 0x0b: return "16-bit integers";
    case 0x0c: return "32-bit integers";
    case 0x0d: return "floats";
    case 0x0e: return "doubles";
    default: return nullptr;
  }
}

std::vector<std::size_t> read_shape(const std::string& path, const ByteSource& read) {
  std::uint8_t word[4];
  const auto read_word = [&] {
    if (read(word) < sizeof word) refuse(path, "is truncated: it ends within its header");
  };
  read_word();
  const auto [high, low, type, dimensions] = word;
  if (high != 0 || low != 0 || type_name(type) == nullptr || dimensions == 0) {
    refuse(path, fmt::format("is not an IDX file: it starts with {:02x} {:02x} {:02x} {:02x}", high,
                             low, type, dimensions));
  }
  if (type != kUnsignedByte) {
    refuse(path, fmt::format("holds {}, but only unsigned bytes are read", type_name(type)));
  }
  std::vector<std::size_t> shape(dimensions);
  for (std::size_t& extent : shape) {
    read_word();
    for (const std::uint8_t byte : word) extent = extent << 8 | byte;
    if (extent == 0) refuse(path, "is empty: one of its dimensions is 0");
  }
  return shape;
}

// Room for what a file of this size plausibly unpacks to, which saves copying as the values arrive.
std::size_t likely_size(const std::string& path) {
  std::error_code error;
  const std::uintmax_t stored = std::filesystem::file_size(path, error);
  return error ? 0 : 8 * stored;
}

}  // namespace

IdxArray read_idx(const std::string& path, std::uint64_t limit) {
  const ByteSource read = open_bytes(path);
  IdxArray array{read_shape(path, read)};
  std::size_t claimed = 1;
  for (const std::size_t extent : array.shape) {
    if (extent > limit / claimed) {
      refuse(path, fmt::format("claims to hold more than the {} that there is room for",
                               format_size(static_cast<double>(limit))));
    }
    claimed *= extent;
  }

  std::vector<std::uint8_t>& values = array.values;
  values.reserve(std::min(claimed, likely_size(path)));
  while (values.size() < claimed) {
    const std::size_t had = values.size();
    values.resize(std::min(claimed, had + kChunk));
    if (const std::size_t has = had + read(std::span(values).subspan(had)); has < values.size()) {
      refuse(path, fmt::format("is truncated: it holds {} of the {} values that its header claims",
                               has, claimed));
    }
  }
  // This also brings gzip to its checksum.
  if (std::uint8_t extra[1]; read(extra) != 0) {
    refuse(path, fmt::format("goes on after the {} values that its header claims", claimed));
  }
  return array;
}

}  // namespace ringfold::cli
