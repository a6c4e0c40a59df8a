#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/descriptor.hpp"
#include "transports/shm/layout.hpp"
#include "transports/shm/region.hpp"

namespace ringfold::detail::shm {

// A mapping of one rank's shared memory. The memory has no name in any file system, so it goes
// with the last process that maps it, however that ends. A forked child does not get it.
class Segment {
 public:
  static Descriptor create();

  // Going over this raises SIGXFSZ rather than returning an error.
  static std::uint64_t file_size_limit();

  // Ranks that are threads of one process get the same mapping, which saves address space and lets
  // ThreadSanitizer see them meet.
  static std::shared_ptr<Segment> map(Descriptor memory);

  explicit Segment(Descriptor memory);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const Descriptor& memory() const { return memory_; }

  // Gives this part of the file its pages now, when a shortage is an error rather than SIGBUS.
  void commit(std::uint64_t start, std::size_t bytes) const;

  // Here too threads get the same mapping: the owner's, which is the first.
  std::shared_ptr<const Region> map_region(std::uint64_t start, std::size_t bytes, bool writable);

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
  Descriptor memory_;
  Birthplace birthplace_;
  std::mutex regions_mutex_;
  std::map<std::uint64_t, std::weak_ptr<const Region>> regions_;
};

}  // namespace ringfold::detail::shm
