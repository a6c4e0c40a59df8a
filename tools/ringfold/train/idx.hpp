// The IDX format of MNIST: two zero bytes, an element type, a number of dimensions, each dimension
// as a big-endian 32-bit number, then the elements.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringfold::cli {

struct IdxArray {
  // At least one dimension, and none is 0.
  std::vector<std::size_t> shape;
  std::vector<std::uint8_t> values;
};

// Reads a file of unsigned bytes, gzipped or not, and at most `limit` of them. Memory grows with
// what the file holds, not with what it claims. Throws a Failure that names the file and the cause.
IdxArray read_idx(const std::string& path, std::uint64_t limit);

}  // namespace ringfold::cli
