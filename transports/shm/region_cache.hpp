#pragma once

#include <memory>
#include <vector>

#include "transports/shm/segment.hpp"

namespace ringfold::detail::shm {

// The regions of one peer that this rank has mapped. A region takes the place of the freed one
// whose number it has, so there are no more of them than the peer ever had at once.
class RegionCache {
 public:
  // `peers` is how many such caches this rank has.
  RegionCache(Segment& segment, std::size_t peers);

  // Makes `held` the region, which keeps it mapped even once it leaves the cache, and returns the
  // payload. Null if there is no such place or it cannot be mapped.
  std::byte* find(const RegionPlace& place, std::size_t bytes, std::shared_ptr<const Region>& held);

 private:
  Segment& segment_;
  std::size_t capacity_;
  std::vector<std::shared_ptr<const Region>> regions_;
};

}  // namespace ringfold::detail::shm
