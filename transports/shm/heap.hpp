#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "transports/shm/segment.hpp"

namespace ringfold::detail::shm {

// The memory of one rank that its peers read in place. Each allocation is a region of the rank's
// file, beyond the segment and all earlier regions.
class Heap {
 public:
  explicit Heap(Segment& segment);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  std::byte* allocate(std::size_t bytes);
  void deallocate(std::byte* memory) noexcept;

  // Where a peer finds these bytes, if they lie in one allocation.
  std::optional<RegionPlace> locate(const std::byte* data, std::size_t bytes) const;

 private:
  struct Block {
    std::shared_ptr<const Region> region;
    std::uint32_t number;
  };

  void extend_file(std::size_t bytes);
  void commit(const Region& region) const;
  void discard_around(std::uint64_t start) const noexcept;

  Segment& segment_;
  std::uint64_t file_bytes_ = kSegmentBytes;
  // By address, the highest first.
  std::map<const std::byte*, Block, std::greater<>> blocks_;
  std::vector<bool> number_taken_;
};

}  // namespace ringfold::detail::shm
