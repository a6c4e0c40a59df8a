#include "checkpoint_file.hpp"

#include <algorithm>
#include <charconv>
#include <functional>

#include "crc64.hpp"
#include "errors.hpp"
#include "kernels.hpp"

namespace ringfold::train::detail {
namespace {

constexpr std::uint64_t kVersion = 1;
constexpr const char* kVersionKey = "ringfold.format_version";
constexpr const char* kChecksumKey = "ringfold.checksum";

// Of the contents and not of their arrangement, so it survives a rewrite by another program.
std::string checksum(const Header& header,
                     const std::function<void(const std::string& name, Crc64&)>& add_values) {
  Crc64 crc;
  for (const auto& [key, value] : header.metadata) {
    if (key != kChecksumKey) crc.add_text(key).add_text(value);
  }
  for (const auto& [name, tensor] : header.tensors) {
    crc.add_text(name).add_text(dtype_of(tensor.type)).add_number(tensor.shape.size());
    for (const std::size_t extent : tensor.shape) crc.add_number(extent);
    add_values(name, crc);
  }
  return fmt::format("{:016x}", crc.value());
}

}  // namespace

void write_checkpoint(const std::string& path, Metadata metadata, std::vector<Tensor> tensors,
                      const std::function<void()>& confirm) {
  // The widest types go first, so that every tensor is aligned.
  std::stable_sort(tensors.begin(), tensors.end(), [](const Tensor& a, const Tensor& b) {
    return a.values.element_bytes > b.values.element_bytes;
  });
  Header header{.metadata = std::move(metadata)};
  std::map<std::string, ConstBuffer> by_name;
  std::uint64_t offset = 0;
  for (const auto& [name, shape, values] : tensors) {
    header.tensors[name] = {values.type, shape, offset, offset + bytes_of(values)};
    by_name[name] = values;
    offset += bytes_of(values);
  }
  header.metadata[kVersionKey] = std::to_string(kVersion);
  header.metadata[kChecksumKey] = checksum(header, [&](const std::string& name, Crc64& crc) {
    crc.add_bytes(by_name[name].data, bytes_of(by_name[name]));
  });

  const std::string start = encode_header(header);
  Replacement file(path);
  file.append(start.data(), start.size());
  for (const Tensor& tensor : tensors) file.append(tensor.values.data, bytes_of(tensor.values));
  file.commit(confirm);
}

CheckpointReader::CheckpointReader(const std::string& path, std::size_t expected_tensors)
    // The limit leaves room for the longest notes and names, with every character escaped.
    : file_(path), header_(read_header(file_, (16 << 20) + 1024 * expected_tensors)) {
  check_version();
}

void CheckpointReader::check_version() const {
  const auto found = header_.metadata.find(kVersionKey);
  require(found != header_.metadata.end(), "'{}' is not a ringfold checkpoint: it has no {}",
          file_.path(), kVersionKey);
  const std::string& text = found->second;
  std::uint64_t version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  require(version > 0, "'{}' is damaged: its format version is '{:.20}'", file_.path(), text);
  if (version > kVersion) {
    fail(ErrorCode::unsupported,
         "'{}' is from a newer ringfold: it has format version {}, and this one reads up to {}",
         file_.path(), version, kVersion);
  }
}

void CheckpointReader::read(const std::map<std::string, std::span<std::byte>>& places) const {
  std::vector<std::byte> chunk(std::min<std::uint64_t>(file_.size(), 1 << 20));
  const std::string actual = checksum(header_, [&](const std::string& name, Crc64& crc) {
    const TensorInfo& tensor = header_.tensors.at(name);
    const auto place = places.find(name);
    const bool kept = place != places.end() && place->second.size() == tensor.end - tensor.begin;
    const std::span<std::byte> room = kept ? place->second : std::span(chunk);
    for (std::uint64_t first = tensor.begin; first < tensor.end; first += room.size()) {
      const std::size_t bytes = std::min<std::uint64_t>(room.size(), tensor.end - first);
      file_.read(header_.data_offset + first, room.data(), bytes);
      crc.add_bytes(room.data(), bytes);
    }
  });
  const auto stated = header_.metadata.find(kChecksumKey);
  require(stated != header_.metadata.end() && stated->second == actual,
          "'{}' is damaged: its checksum does not match its contents, which give {}", file_.path(),
          actual);
}

}  // namespace ringfold::train::detail
