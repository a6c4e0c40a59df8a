// Sends and receives between devices, with contents that their receivers can tell.
#pragma once

#include <vector>

#include "tests/cuda/collectives/gpu.hpp"

namespace ringfold::test {

// Every rank lists all of the job's messages, and keeps its own ends of them. They lie in the
// mirror at first: upload, call, drain, download and check.
class Messages {
 public:
  explicit Messages(Gpu& gpu) : gpu_(gpu) {}

  void add(int source, int destination, std::size_t count, DataType type = DataType::uint8);
  // Gives all of them new contents, and spoils what was received.
  void refill(int salt);

  void exchange(Stream stream) const;
  // As calls of their own, in the order of the list.
  void pass_one_by_one(Stream stream) const;
  void check() const;

  std::uint64_t ends() const { return ends_.size(); }
  std::uint64_t bytes_for_peers() const;

 private:
  struct End {
    bool sends;
    int peer;
    // Also its tag.
    int number;
    Array memory;
    std::size_t offset;
    Buffer data;
  };

  std::vector<std::byte> image_of(const End& end, bool filled) const;

  Gpu& gpu_;
  std::vector<End> ends_;
  int count_ = 0;
  int salt_ = 0;
};

}  // namespace ringfold::test
