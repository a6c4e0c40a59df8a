// The 16 bytes that a thread moves at a time, and how they get to and from any address. Nothing
// here touches a byte outside the pack, so neighbouring threads may work in place.
//
// All accesses are plain ones. Other GPUs write these buffers while the kernel runs, and the
// read-only cache would not notice.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ringfold::detail::device {

inline constexpr std::uint32_t kPackBytes = 16;

// Held in registers, provided that every index is known at compile time.
template <typename T, int kCount>
struct Registers {
  T at[kCount];
};

using Pack = Registers<std::uint32_t, 4>;

template <typename To, typename From>
__device__ inline To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// The bytes by which `address` lies past a multiple of `boundary`.
__device__ inline std::uint32_t bytes_past(const std::byte* address, std::uint32_t boundary) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(address)) % boundary;
}

// Four bytes of the pair, starting `skip` bytes into `low`.
__device__ inline std::uint32_t straddle(std::uint32_t low, std::uint32_t high,
                                         std::uint32_t skip) {
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> (8 * skip % 32));
}

// The ways to reach a pack follow, fastest first.

// At a multiple of 16.
struct AlignedAccess {
  __device__ Pack load(const std::byte* from) const {
    const uint4 vector = *reinterpret_cast<const uint4*>(from);
    return {{vector.x, vector.y, vector.z, vector.w}};
  }
  __device__ void store(const Pack& pack, std::byte* to) const {
    *reinterpret_cast<uint4*>(to) = uint4{pack.at[0], pack.at[1], pack.at[2], pack.at[3]};
  }
};

// At a multiple of 4.
struct WordAccess {
  __device__ Pack load(const std::byte* from) const {
    const auto* words = reinterpret_cast<const std::uint32_t*>(from);
    return {{words[0], words[1], words[2], words[3]}};
  }
  __device__ void store(const Pack& pack, std::byte* to) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) reinterpret_cast<std::uint32_t*>(to)[i] = pack.at[i];
  }
};

// At 1, 2 or 3 bytes past a multiple of 4. Such a pack covers three whole words, and its two ends
// make up a fourth: the rim.
struct SkewedAccess {
  std::uint32_t skew;

  __device__ Pack load(const std::byte* from) const {
    const auto* words = reinterpret_cast<const std::uint32_t*>(from + (4 - skew));
    const std::uint32_t first = words[0], second = words[1], third = words[2];
    std::uint32_t rim = 0;
#pragma unroll
    for (std::uint32_t byte = 0; byte < 4; ++byte)
      rim |= static_cast<std::uint32_t>(from[place_of(byte)]) << 8 * byte;
    return {{straddle(rim, first, skew), straddle(first, second, skew),
             straddle(second, third, skew), straddle(third, rim, skew)}};
  }

  __device__ void store(const Pack& pack, std::byte* to) const {
    auto* words = reinterpret_cast<std::uint32_t*>(to + (4 - skew));
#pragma unroll
    for (int i = 0; i < 3; ++i) words[i] = straddle(pack.at[i], pack.at[i + 1], 4 - skew);
    const std::uint32_t rim = straddle(pack.at[3], pack.at[0], 4 - skew);
    // No cache gathers small stores as it does small loads, so 16-bit elements get fewer.
    if (skew == 2) {
      *reinterpret_cast<std::uint16_t*>(to + place_of(0)) = static_cast<std::uint16_t>(rim);
      *reinterpret_cast<std::uint16_t*>(to) = static_cast<std::uint16_t>(rim >> 16);
    } else {
#pragma unroll
      for (std::uint32_t byte = 0; byte < 4; ++byte)
        to[place_of(byte)] = static_cast<std::byte>(rim >> 8 * byte);
    }
  }

  // Where in the pack a byte of the rim lies.
  __device__ std::uint32_t place_of(std::uint32_t byte) const { return (byte - skew) % kPackBytes; }
};

// Only the first `bytes` bytes, anywhere. The others load as 0.
struct PartialAccess {
  std::uint32_t bytes;

  __device__ Pack load(const std::byte* from) const {
    Pack pack = {};
#pragma unroll
    for (std::uint32_t i = 0; i < kPackBytes - 1; ++i)
      if (i < bytes) pack.at[i / 4] |= static_cast<std::uint32_t>(from[i]) << 8 * (i % 4);
    return pack;
  }
  __device__ void store(const Pack& pack, std::byte* to) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kPackBytes - 1; ++i)
      if (i < bytes) to[i] = static_cast<std::byte>(pack.at[i / 4] >> 8 * (i % 4));
  }
};

// Calls `use` with the fastest access to whole packs at `address`. The choice is made for each
// buffer, so one that is out of line does not narrow the accesses to the others.
template <typename Use>
__device__ inline void with_access(const std::byte* address, Use use) {
  const std::uint32_t skew = bytes_past(address, 4);
  if (bytes_past(address, kPackBytes) == 0) {
    use(AlignedAccess{});
  } else if (skew == 0) {
    use(WordAccess{});
  } else {
    use(SkewedAccess{skew});
  }
}

}  // namespace ringfold::detail::device
