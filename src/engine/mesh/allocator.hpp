#pragma once

#include <cstddef>
#include <map>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

struct Mesh;

// The memory behind Context::allocate(). For the holder of the driver's baton.
class Allocator {
 public:
  // With `shares` false, the memory is always ordinary.
  Allocator(const Mesh& mesh, bool shares) : mesh_(mesh), shares_(shares) {}

  std::byte* allocate(std::size_t bytes);
  void deallocate(std::byte* memory, std::size_t bytes) noexcept;

  // Whether this lies in memory that mapped peers can read in place.
  bool peers_address(const std::byte* pointer) const;

 private:
  struct Region {
    std::size_t bytes;
    transport::Transport* owner;
  };

  const Mesh& mesh_;
  bool shares_;
  std::map<const std::byte*, Region, std::greater<>> regions_;
};

}  // namespace ringfold::detail
