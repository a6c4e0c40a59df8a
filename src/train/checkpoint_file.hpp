// A safetensors file with a format version and a checksum. docs/trainer.md specifies both.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "file.hpp"
#include "safetensors_header.hpp"

namespace ringfold::train::detail {

using Metadata = std::map<std::string, std::string>;

struct Tensor {
  std::string name;
  std::vector<std::size_t> shape;
  ConstBuffer values;
};

void write_checkpoint(const std::string& path, Metadata metadata, std::vector<Tensor> tensors);

class CheckpointReader {
 public:
  // Throws unless the file is whole and of a known version. It needs little memory to tell.
  CheckpointReader(const std::string& path, std::size_t expected_tensors);

  const Header& header() const { return header_; }
  std::vector<std::byte> read(const TensorInfo& tensor) const;

 private:
  void check_version() const;
  void check_sum() const;

  InputFile file_;
  Header header_;
};

}  // namespace ringfold::train::detail
