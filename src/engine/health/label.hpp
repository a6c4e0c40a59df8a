#pragma once

#include <cstddef>
#include <cstdint>

#include "ringfold/types.hpp"

namespace ringfold::detail {

// What a send tells its receiver.
struct Label {
  int tag = 0;
  DataType type{};
  std::uint32_t element_bytes = 1;
  std::size_t count = 0;

  std::size_t bytes() const { return count * element_bytes; }
};

}  // namespace ringfold::detail
