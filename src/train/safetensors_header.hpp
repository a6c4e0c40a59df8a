// The header of a safetensors file: https://github.com/huggingface/safetensors#format
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "file.hpp"
#include "ringfold/types.hpp"

namespace ringfold::train::detail {

struct TensorInfo {
  // Opaque for a type that ringfold does not have.
  DataType type = DataType::float32;
  std::vector<std::size_t> shape;
  // Of its bytes, from the start of the data.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Header {
  std::map<std::string, std::string> metadata;
  std::map<std::string, TensorInfo> tensors;
  // Where in the file the data starts. Only read_header() sets it.
  std::uint64_t data_offset = 0;
};

// All that precedes the data. Throws if the metadata is not UTF-8.
std::string encode_header(const Header& header);

// Throws unless the tensors fill the rest of the file exactly, and the header has at most
// `most_bytes`.
Header read_header(const InputFile& file, std::uint64_t most_bytes);

// How the format spells a type.
std::string_view dtype_of(DataType type);

}  // namespace ringfold::train::detail
