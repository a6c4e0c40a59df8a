#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "transports/shm/layout.hpp"

namespace ringfold::detail::shm {

// A mapping of one rank's shared memory. The memory has no name in any file system, so it goes
// with the last process that maps it, however that ends.
class Segment {
 public:
  static Descriptor create();

  // Ranks that are threads of one process get the same mapping, which saves address space and lets
  // ThreadSanitizer see them meet.
  static std::shared_ptr<Segment> map(const Descriptor& memory);

  explicit Segment(const Descriptor& memory);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  SegmentHeader& header() const { return *at<SegmentHeader>(0); }

  template <typename T>
  T* at(Offset offset) const {
    return reinterpret_cast<T*>(base_ + offset);
  }

  static constexpr bool holds(Offset offset, std::size_t bytes) {
    return offset >= sizeof(SegmentHeader) && offset + bytes <= kSegmentBytes;
  }

 private:
  std::byte* base_;
};

}  // namespace ringfold::detail::shm
