#pragma once

#include <cstddef>
#include <cstdint>

#include "base/descriptor.hpp"

namespace ringfold::detail::shm {

// A mapping of one allocation. It can be read for as long as it exists, whatever the allocation's
// owner does, because the file never shrinks. A forked child does not get it.
class Region {
 public:
  // Throws unless the file has these bytes and they can be mapped.
  Region(const Descriptor& memory, std::uint64_t start, std::size_t bytes, bool writable);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  // In the file. No other region of that file ever starts there.
  std::uint64_t start() const { return start_; }
  std::size_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }

  bool holds(std::uint64_t offset, std::size_t bytes) const {
    return offset <= bytes_ && bytes <= bytes_ - offset;
  }

 private:
  std::uint64_t start_;
  std::size_t bytes_;
  std::byte* data_;
  Birthplace birthplace_;
};

}  // namespace ringfold::detail::shm
