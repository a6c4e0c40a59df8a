#include "safetensors_header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

using nlohmann::json;

constexpr const char* kMetadata = "__metadata__";
constexpr std::uint64_t kLengthBytes = 8;
constexpr int kMostDepth = 16;

[[noreturn]] void refuse(const InputFile& file, std::string_view cause) {
  fail(ErrorCode::invalid_argument, "'{}' is damaged: {}", file.path(), cause);
}

// The parser takes about 80 bytes for each bracket that is open.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMostDepth; ++i) {
    const char letter = text[i];
    if (letter == '\\') ++i;
    if (letter == '"') quoted = !quoted;
    if (!quoted) depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
  }
  return depth > kMostDepth;
}

// False unless `entry` has a list of whole numbers under `key`.
bool read_numbers(const json& entry, const char* key, std::vector<std::size_t>& numbers) {
  if (!entry.contains(key) || !entry[key].is_array()) return false;
  for (const json& number : entry[key]) {
    if (!number.is_number_unsigned()) return false;
    numbers.push_back(number.get<std::size_t>());
  }
  return true;
}

TensorInfo read_tensor(const InputFile& file, const std::string& name, const json& entry) {
  TensorInfo tensor{.type = DataType::opaque};
  std::vector<std::size_t> offsets;
  if (!entry.contains("dtype") || !entry["dtype"].is_string() ||
      !read_numbers(entry, "shape", tensor.shape) ||
      !read_numbers(entry, "data_offsets", offsets) || offsets.size() != 2 ||
      offsets[0] > offsets[1]) {
    refuse(file, fmt::format("the entry of tensor '{:.300}' is malformed", name));
  }
  for (const DataType type : kDataTypes) {
    if (entry["dtype"].get_ref<const std::string&>() == dtype_of(type)) tensor.type = type;
  }
  tensor.begin = offsets[0];
  tensor.end = offsets[1];
  std::uint64_t bytes = size_of(tensor.type);
  bool wraps = false;
  for (const std::size_t extent : tensor.shape)
    wraps |= __builtin_mul_overflow(bytes, extent, &bytes);
  if (tensor.type != DataType::opaque && (wraps || bytes != tensor.end - tensor.begin)) {
    refuse(file, fmt::format("the shape of tensor '{:.300}' does not fit its size", name));
  }
  return tensor;
}

void require_filled(const InputFile& file, const Header& header) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> spans;
  spans.reserve(header.tensors.size());
  for (const auto& [name, tensor] : header.tensors) spans.emplace_back(tensor.begin, tensor.end);
  std::sort(spans.begin(), spans.end());
  std::uint64_t claimed = 0;
  for (const auto& [begin, end] : spans) {
    if (begin != claimed) refuse(file, "its tensors overlap or leave a gap");
    claimed = end;
  }
  const std::uint64_t held = file.size() - header.data_offset;
  require(held >= claimed, "'{}' is truncated: it holds {} of {} bytes of tensors", file.path(),
          held, claimed);
  if (held > claimed) refuse(file, "it goes on after its last tensor");
}

}  // namespace

std::string_view dtype_of(DataType type) {
  constexpr std::string_view kNames[] = {"I8",  "U8",  "I16",  "U16", "I32", "U32",  "I64",
                                         "U64", "F16", "BF16", "F32", "F64", "BOOL", ""};
  return kNames[static_cast<int>(type)];
}

std::string encode_header(const Header& header) {
  json all;
  all[kMetadata] = header.metadata;
  for (const auto& [name, tensor] : header.tensors) {
    all[name] = {{"dtype", std::string(dtype_of(tensor.type))},
                 {"shape", tensor.shape},
                 {"data_offsets", {tensor.begin, tensor.end}}};
  }
  std::string text;
  try {
    text = all.dump();
  } catch (const json::type_error&) {
    fail(ErrorCode::invalid_argument, "a checkpoint's notes must be UTF-8");
  }
  // Spaces align the data.
  const std::uint64_t length = (text.size() + 7) / 8 * 8;
  text.resize(length, ' ');
  return text.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
}

Header read_header(const InputFile& file, std::uint64_t most_bytes) {
  require(file.size() > kLengthBytes, "'{}' is truncated: it has only {} bytes", file.path(),
          file.size());
  std::uint64_t length = 0;
  char opening = 0;
  file.read(0, &length, kLengthBytes);
  file.read(kLengthBytes, &opening, 1);
  require(opening == '{', "'{}' is not a safetensors file", file.path());
  require(length <= file.size() - kLengthBytes,
          "'{}' is truncated or damaged: it has {} bytes, and claims a header of {}", file.path(),
          file.size(), length);
  require(length <= most_bytes,
          "'{}' is damaged or for another model: it claims a header of {} bytes", file.path(),
          length);
  std::string text(length, ' ');
  file.read(kLengthBytes, text.data(), length);
  if (nests_too_deeply(text)) refuse(file, "its header is nested too deeply");
  // The parser would take a null character for the end, and overlook what follows.
  const json all =
      text.find('\0') == std::string::npos ? json::parse(text, nullptr, false) : json();
  if (!all.is_object()) refuse(file, "its header is not valid JSON");

  Header header{.data_offset = kLengthBytes + length};
  for (const auto& [name, entry] : all.get_ref<const json::object_t&>()) {
    if (name != kMetadata) {
      header.tensors[name] = read_tensor(file, name, entry);
      continue;
    }
    if (!entry.is_object()) refuse(file, "its metadata is malformed");
    for (const auto& [key, value] : entry.get_ref<const json::object_t&>()) {
      if (!value.is_string()) refuse(file, "its metadata is malformed");
      header.metadata[key] = value.get<std::string>();
    }
  }
  require_filled(file, header);
  return header;
}

}  // namespace ringfold::train::detail
