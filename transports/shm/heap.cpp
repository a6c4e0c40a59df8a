#include "transports/shm/heap.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/errors.hpp"
#include "transports/shm/headroom.hpp"

namespace ringfold::detail::shm {
namespace {

constexpr std::size_t kLargestRegion = (std::size_t{1} << 31) * kRegionUnit;

// Other ranks allocate at the same time, so the headroom is looked at again after so many bytes.
constexpr std::size_t kCommitStep = std::size_t{64} << 20;

void require_headroom(std::size_t bytes, std::size_t committed) {
  const std::uint64_t room = std::min(memory_headroom() + committed, kLargestRegion);
  if (bytes > room) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes: only {} MiB of memory are available",
         bytes, room >> 20);
  }
}

}  // namespace

Heap::Heap(Segment& segment) : segment_(segment) {}

Heap::~Heap() {
  // Peers keep the file, and would keep these pages with it.
  blocks_.clear();
  if (file_bytes_ > kSegmentBytes) discard_around(kSegmentBytes);
}

std::byte* Heap::allocate(std::size_t bytes) {
  require_headroom(bytes, 0);
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  bytes = std::max(page, (bytes + page - 1) / page * page);
  const std::uint64_t start = file_bytes_;
  extend_file(bytes);
  const std::shared_ptr<const Region> region = segment_.map_region(start, bytes, true);

  const auto number = static_cast<std::uint32_t>(
      std::find(number_taken_.begin(), number_taken_.end(), false) - number_taken_.begin());
  if (number == number_taken_.size()) number_taken_.push_back(false);
  blocks_.emplace(region->data(), Block{region, number});
  number_taken_[number] = true;
  try {
    commit(*region);
  } catch (...) {
    deallocate(region->data());
    throw;
  }
  return region->data();
}

void Heap::extend_file(std::size_t bytes) {
  if (file_bytes_ + bytes > Segment::file_size_limit()) {
    fail(ErrorCode::out_of_memory,
         "cannot allocate {} bytes: with all earlier allocations they pass the file size limit; "
         "raise `ulimit -f`",
         bytes);
  }
  if (ftruncate(segment_.memory().get(), static_cast<off_t>(file_bytes_ + bytes)) != 0) {
    fail_system("sizing shared memory");
  }
  file_bytes_ += bytes;
}

void Heap::commit(const Region& region) const {
  for (std::size_t done = 0; done < region.bytes(); done += kCommitStep) {
    if (done != 0) require_headroom(region.bytes(), done);
    segment_.commit(region.start() + done, std::min(kCommitStep, region.bytes() - done));
  }
}

void Heap::deallocate(std::byte* memory) noexcept {
  const auto block = blocks_.find(memory);
  if (block == blocks_.end()) return;
  const std::uint64_t start = block->second.region->start();
  number_taken_[block->second.number] = false;
  blocks_.erase(block);
  discard_around(start);
}

// Takes the whole gap between live regions, for a late reader of a cancelled loan brings pages of a
// freed region back.
void Heap::discard_around(std::uint64_t start) const noexcept {
  std::uint64_t from = kSegmentBytes;
  std::uint64_t to = file_bytes_;
  for (const auto& [address, block] : blocks_) {
    const Region& live = *block.region;
    if (live.start() < start) {
      from = std::max(from, live.start() + live.bytes());
    } else {
      to = std::min(to, live.start());
    }
  }
  fallocate(segment_.memory().get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(from), static_cast<off_t>(to - from));
}

std::optional<RegionPlace> Heap::locate(const std::byte* data, std::size_t bytes) const {
  const auto block = blocks_.lower_bound(data);
  if (block == blocks_.end()) return std::nullopt;
  const Region& region = *block->second.region;
  const std::uint64_t offset =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(region.data());
  if (!region.holds(offset, bytes)) return std::nullopt;
  return RegionPlace{region.start(), static_cast<std::uint32_t>(region.bytes() / kRegionUnit),
                     block->second.number, offset};
}

}  // namespace ringfold::detail::shm
