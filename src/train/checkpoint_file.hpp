// A safetensors file with a format version and a checksum. docs/trainer.md specifies both.
#pragma once

#include <map>
#include <span>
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

// `confirm` is that of Replacement::commit().
void write_checkpoint(const std::string& path, Metadata metadata, std::vector<Tensor> tensors,
                      const std::function<void()>& confirm);

class CheckpointReader {
 public:
  // Throws unless the file has a sound header and a known version.
  CheckpointReader(const std::string& path, std::size_t expected_tensors);

  const Header& header() const { return header_; }
  // Fills each place for which the file has a tensor of that name and size, and throws if the file
  // is damaged. Other tensors take little memory, whatever size they claim.
  void read(const std::map<std::string, std::span<std::byte>>& places) const;

 private:
  void check_version() const;

  InputFile file_;
  Header header_;
};

}  // namespace ringfold::train::detail
