#include "layout.hpp"

#include <algorithm>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

// An empty one still lies within `whole`.
Range overlap(Range whole, Range other) {
  const std::size_t first = std::clamp(other.first, whole.first, whole.end());
  return {first, std::clamp(other.end(), first, whole.end()) - first};
}

}  // namespace

Layout::Layout(Counts counts, std::size_t bucket_elements, int owner, int owners)
    : homes_(counts.size()) {
  for (const std::size_t count : counts) ranges_.push_back({elements(), count});
  for (std::size_t parameter = counts.size(); parameter-- > 0;) {
    const Range range = ranges_[parameter];
    const std::size_t held = buckets_.empty() ? 0 : buckets_.back().elements.count;
    if (buckets_.empty() || (held > 0 && range.count > 0 && held + range.count > bucket_elements)) {
      buckets_.emplace_back();
    }
    Bucket& bucket = buckets_.back();
    bucket.first_parameter = parameter;
    ++bucket.parameters;
    bucket.elements = {range.first, bucket.elements.count + range.count};
    homes_[parameter] = buckets_.size() - 1;
  }
  for (Bucket& bucket : buckets_) {
    auto [first, left] = bucket.elements;
    for (int one = 0; one < owners; ++one) {
      const std::size_t share = left / (owners - one);
      bucket.shares.push_back(share);
      if (one == owner) bucket.owned = {first, share};
      first += share;
      left -= share;
    }
  }
}

Range Layout::piece_of(std::size_t parameter) const {
  return overlap(ranges_[parameter], buckets_[homes_[parameter]].owned);
}

std::vector<std::size_t> Layout::piece_counts(std::size_t parameter) const {
  const Bucket& bucket = buckets_[homes_[parameter]];
  std::vector<std::size_t> counts = bucket.shares;
  Range share{bucket.elements.first, 0};
  for (std::size_t& count : counts) {
    share = {share.end(), count};
    count = overlap(ranges_[parameter], share).count;
  }
  return counts;
}

void ReadyOrder::restart() {
  marked_.assign(layout_.parameters(), false);
  missing_.clear();
  for (const Bucket& bucket : layout_.buckets()) missing_.push_back(bucket.parameters);
  released_ = 0;
}

bool ReadyOrder::is_marked(std::size_t parameter) const {
  require(parameter < marked_.size(), "there is no gradient {}: there are {}", parameter,
          marked_.size());
  return marked_[parameter];
}

void ReadyOrder::mark(std::size_t parameter) {
  require(!is_marked(parameter), "gradient {} was marked ready twice", parameter);
  marked_[parameter] = true;
  --missing_[layout_.bucket_of(parameter)];
}

std::optional<std::size_t> ReadyOrder::release() {
  if (released_ + 1 >= missing_.size() || missing_[released_] > 0) return std::nullopt;
  return released_++;
}

}  // namespace ringfold::train::detail
