// Where gradients lie: side by side in the order of the forward pass, cut into buckets.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ringfold/communicator.hpp"

namespace ringfold::train::detail {

// Elements, numbered through all the parameters.
struct Range {
  std::size_t first = 0;
  std::size_t count = 0;

  std::size_t end() const { return first + count; }
};

struct Bucket {
  std::size_t first_parameter = 0;
  std::size_t parameters = 0;
  Range elements;
  // Each owner's part of the elements, and this rank's.
  std::vector<std::size_t> shares;
  Range owned;
};

class Layout {
 public:
  // Each bucket is shared out among `owners`, of which this rank is number `owner`.
  Layout(Counts counts, std::size_t bucket_elements, int owner = 0, int owners = 1);

  std::size_t parameters() const { return ranges_.size(); }
  std::size_t elements() const { return ranges_.empty() ? 0 : ranges_.back().end(); }
  // In the order in which they are reduced, which starts with the last parameter.
  const std::vector<Bucket>& buckets() const { return buckets_; }

  Range range_of(std::size_t parameter) const { return ranges_[parameter]; }
  std::size_t bucket_of(std::size_t parameter) const { return homes_[parameter]; }
  // The part of a parameter that this rank updates, and how many elements each owner has of it.
  Range piece_of(std::size_t parameter) const;
  std::vector<std::size_t> piece_counts(std::size_t parameter) const;

 private:
  std::vector<Range> ranges_;
  std::vector<std::size_t> homes_;
  std::vector<Bucket> buckets_;
};

// Releases buckets in one order on all ranks, in whatever order gradients become ready.
class ReadyOrder {
 public:
  explicit ReadyOrder(const Layout& layout) : layout_(layout) { restart(); }

  void restart();
  // Both throw if there is no such parameter; mark() also if it is marked already.
  bool is_marked(std::size_t parameter) const;
  void mark(std::size_t parameter);
  // The next bucket, if all its gradients are marked. The last one is never released: nothing is
  // left to overlap it with, so it is better reduced without waking the progress thread.
  std::optional<std::size_t> release();

 private:
  const Layout& layout_;
  std::vector<bool> marked_;
  std::vector<std::size_t> missing_;
  std::size_t released_ = 0;
};

}  // namespace ringfold::train::detail
