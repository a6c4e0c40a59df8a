// What one rank's buffers hold in one call.
#pragma once

#include <vector>

#include "bench/collectives.hpp"

namespace ringfold::cli {

// Elements that travel together. Those of one stream in an output come from that stream in the
// inputs, and no other stream has the same values.
struct Stretch {
  std::size_t first = 0;
  std::size_t count = 0;
  std::uint64_t stream = 0;
};

struct Side {
  // Side by side. Empty if this rank has no such buffer.
  std::vector<Stretch> stretches;
  // Where it starts when the call is in place.
  std::size_t in_place_first = 0;

  std::size_t count() const {
    return stretches.empty() ? 0 : stretches.back().first + stretches.back().count;
  }
};

struct Layout {
  Side input;
  Side output;
  std::vector<std::size_t> counts;
};

// `total` is the elements in the larger buffer; even shares must divide it.
Layout layout_of(const Collective& collective, std::size_t total, int root, int rank, int ranks);

}  // namespace ringfold::cli
