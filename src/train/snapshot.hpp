#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "kernels.hpp"
#include "ringfold/train/model.hpp"

namespace ringfold::train::detail {

inline std::vector<Buffer> buffers_of(const Model& model) {
  std::vector<Buffer> all;
  all.reserve(model.buffers.size() + model.parameters.size());
  for (const ModelBuffer& buffer : model.buffers) all.push_back(buffer.values);
  return all;
}

inline std::vector<Buffer> tensors_of(const Model& model) {
  std::vector<Buffer> all = buffers_of(model);
  for (const Parameter& parameter : model.parameters) all.push_back(parameter.values);
  return all;
}

// A copy of some of the caller's memory, to go back to.
class Snapshot {
 public:
  explicit Snapshot(std::vector<Buffer> originals) : originals_(std::move(originals)) { take(); }

  void take() {
    copy_.clear();
    for (const Buffer& original : originals_) {
      const auto* first = static_cast<const std::byte*>(original.data);
      copy_.insert(copy_.end(), first, first + bytes_of(original));
    }
  }

  // The originals, side by side.
  Buffer bytes() { return {copy_.data(), copy_.size(), DataType::uint8}; }

  void restore() const noexcept {
    const std::byte* next = copy_.data();
    for (const Buffer& original : originals_) {
      std::copy_n(next, bytes_of(original), static_cast<std::byte*>(original.data));
      next += bytes_of(original);
    }
  }

 private:
  std::vector<Buffer> originals_;
  std::vector<std::byte> copy_;
};

}  // namespace ringfold::train::detail
