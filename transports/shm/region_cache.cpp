#include "transports/shm/region_cache.hpp"

#include <algorithm>

#include "ringfold/error.hpp"

namespace ringfold::detail::shm {
namespace {

// For all peers together: a quarter of what Linux allows a process by default.
constexpr std::size_t kMostMappings = 16384;

}  // namespace

RegionCache::RegionCache(Segment& segment, std::size_t peers)
    : segment_(segment), capacity_(std::max<std::size_t>(kMostMappings / peers, 1)) {}

std::byte* RegionCache::find(const RegionPlace& place, std::size_t bytes,
                             std::shared_ptr<const Region>& held) {
  if (!held || held->start() != place.start) {
    held.reset();
    const std::size_t index = place.number % capacity_;
    if (index >= regions_.size()) regions_.resize(index + 1);
    std::shared_ptr<const Region>& cached = regions_[index];
    if (!cached || cached->start() != place.start) {
      cached.reset();
      try {
        cached = segment_.map_region(place.start, place.units * kRegionUnit, false);
      } catch (const Error&) {
        // Address space is short, and some of these may be of freed regions.
        regions_.clear();
        return nullptr;
      }
    }
    held = cached;
  }
  return held->holds(place.offset, bytes) ? held->data() + place.offset : nullptr;
}

}  // namespace ringfold::detail::shm
