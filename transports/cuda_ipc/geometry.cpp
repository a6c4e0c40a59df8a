#include "transports/cuda_ipc/geometry.hpp"

#include <algorithm>
#include <bit>

namespace ringfold::detail::device {
namespace {

constexpr int kMostThreads = 512;

// The rest of the GPU is for the program's own kernels and for other groups', whose blocks must be
// resident at the same time as these.
constexpr int kShareOfGpu = 4;

// A full slot gives each thread sixteen accesses of 16 bytes, and a small message one.
constexpr std::uint32_t kSlotBytesOfThread = 256;
constexpr std::uint32_t kSlotsOverSmall = 16;
constexpr std::uint32_t kLeastSlotBytes = 4 << 10;
static_assert(kMostThreads * kSlotBytesOfThread <= transport::kMaxMessageBytes);

// With less, flags cost more than the data, and it is better to give up blocks.
constexpr std::uint32_t kFairSlotBytes = 32 << 10;
constexpr std::uint32_t kFairBlocks = 4;

// A few blocks fill the link to host memory, and one thread serves all that are proxied.
int most_blocks(Path slowest) {
  switch (slowest) {
    case Path::peer: return kMaxBlocks;
    case Path::staged: return 8;
    case Path::proxied: break;
  }
  return 4;
}

}  // namespace

Geometry choose_geometry(std::span<const Capacity> ranks, Path slowest) {
  int blocks = most_blocks(slowest);
  int threads = kMostThreads;
  for (const Capacity& gpu : ranks) {
    const int share = std::min(gpu.multiprocessors, gpu.resident_blocks) / kShareOfGpu;
    blocks = std::min(blocks, std::max(share / gpu.tenants, 1));
    threads = std::min(threads, gpu.threads);
  }
  Geometry geometry{static_cast<std::uint32_t>(blocks), static_cast<std::uint32_t>(threads)};
  geometry.slot_bytes =
      std::max(std::bit_floor(geometry.threads) * kSlotBytesOfThread, kLeastSlotBytes);
  if (slowest != Path::proxied) {
    const auto each = static_cast<std::uint32_t>(kSmallBytesOfAllRanks / ranks.size());
    geometry.small_bytes = std::min(geometry.slot_bytes / kSlotsOverSmall, std::bit_floor(each));
  }
  return geometry;
}

Geometry fit_budget(Geometry geometry, std::size_t ends) {
  const auto shrink = [&](std::uint32_t least_slot_bytes, std::uint32_t least_blocks) {
    const auto over = [&] { return ends * geometry.end_bytes() > kMailboxBudget; };
    while (over() && geometry.slot_bytes > least_slot_bytes) {
      geometry.slot_bytes /= 2;
      geometry.small_bytes = std::min(geometry.small_bytes, geometry.slot_bytes / kSlotsOverSmall);
    }
    while (over() && geometry.blocks > least_blocks) --geometry.blocks;
  };
  shrink(kFairSlotBytes, kFairBlocks);
  shrink(kLeastSlotBytes, 1);
  return geometry;
}

}  // namespace ringfold::detail::device
