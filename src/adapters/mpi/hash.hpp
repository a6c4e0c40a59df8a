#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>  // For std::hash.

namespace ringfold::detail::dropin {

// A place in a table of 2^kBits, for a handle that is a pointer or an integer.
template <int kBits, typename Handle>
std::size_t place_of(Handle handle) {
  return std::uint64_t{std::hash<Handle>()(handle)} * 0x9e37'79b9'7f4a'7c15 >> (64 - kBits);
}

}  // namespace ringfold::detail::dropin
