#pragma once

#include <cstdint>

namespace ringfold::detail {

// SplitMix64's finaliser, in which every bit that goes in reaches every bit that comes out.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  digest = (digest ^ value) + 0x9e3779b97f4a7c15;
  digest = (digest ^ digest >> 30) * 0xbf58476d1ce4e5b9;
  digest = (digest ^ digest >> 27) * 0x94d049bb133111eb;
  return digest ^ digest >> 31;
}

}  // namespace ringfold::detail
