// The loops of reduce_copy(). Memory is far away, so each turn of a loop issues up to kInFlight
// loads before it uses any. A thread reads all sources of a pack before it writes that pack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/reduce_job.hpp"
#include "device/mailbox.hpp"

namespace ringfold::detail::device {

inline constexpr int kInFlight = 8;

// The bytes of a job lie in rows, each of which a warp moves in one instruction.
inline constexpr std::uint32_t kRowPacks = 32;
inline constexpr std::uint32_t kRowBytes = kRowPacks * kPackBytes;

// A thread's packs for one turn: the one at `offset`, and those below it in the next rows, as far
// as they begin within `extent` bytes. Their distances are constants, and so cost no registers.
template <int kDepth, bool kMayBePartial = false>
struct Column {
  static_assert(kDepth == 1 || !kMayBePartial);
  static constexpr int kRows = kDepth;
  using Packs = Registers<Pack, kDepth>;

  std::uint64_t offset;
  std::uint32_t extent;

  __device__ bool has(int row) const { return row == 0 || row * kRowBytes < extent; }
  __device__ bool is_whole() const { return !kMayBePartial || extent >= kPackBytes; }

  template <typename Access>
  __device__ void load(Access access, const std::byte* source, Packs& packs) const {
#pragma unroll
    for (int row = 0; row < kDepth; ++row)
      if (has(row)) packs.at[row] = access.load(source + offset + row * kRowBytes);
  }

  template <typename Access>
  __device__ void store(Access access, const Packs& packs, std::byte* destination) const {
#pragma unroll
    for (int row = 0; row < kDepth; ++row)
      if (has(row)) access.store(packs.at[row], destination + offset + row * kRowBytes);
  }

  // Calls `use` with the access for `buffer`.
  template <typename Use>
  __device__ void reach(const std::byte* buffer, Use use) const {
    if constexpr (kMayBePartial) {
      if (!is_whole()) return use(PartialAccess{extent});
    }
    with_access(buffer, use);
  }

  // From anywhere.
  __device__ Packs fetch(const std::byte* source) const {
    Packs packs = {};
    reach(source, [&](auto access) { load(access, source, packs); });
    return packs;
  }

  __device__ void scatter(const Packs& packs, const ReduceJob& job) const {
    std::byte* const* destinations = job.destinations;
    const std::uint32_t count = job.destination_count;
#pragma unroll 1
    for (std::uint32_t i = 0; i < count; ++i) {
      std::byte* to = destinations[i];
      reach(to, [&](auto access) { store(access, packs, to); });
    }
  }
};

// Calls `visit` with column number `index` of the bytes before `end`, and with each blockDim.x-th
// after it.
template <typename AnyColumn, typename Visit>
__device__ inline void for_each_column(std::uint64_t index, std::uint64_t end, Visit visit) {
  constexpr std::uint32_t kTileBytes = AnyColumn::kRows * kRowBytes;
  // This changes no outcome, but ties the first offset to the job. Otherwise that of every loop
  // would be worked out once, and hold registers for the whole of the caller's life.
  if (index > end) index = end;
#pragma unroll 1
  for (;; index += blockDim.x) {
    const std::uint64_t offset = index / kRowPacks * kTileBytes + index % kRowPacks * kPackBytes;
    if (offset >= end) return;
    const std::uint64_t rest = end - offset;
    visit(AnyColumn{offset, rest < kTileBytes ? static_cast<std::uint32_t>(rest) : kTileBytes});
  }
}

// Where the partial pack begins, if there is one.
__device__ inline std::uint64_t whole_packs_end(const ReduceJob& job) {
  return job.bytes - job.bytes % kPackBytes;
}

// In a short job, this thread has nothing else to do.
__device__ inline bool takes_partial_pack() { return threadIdx.x == blockDim.x - 1; }

__device__ inline void copy_pass(const ReduceJob& job) {
  const std::uint64_t end = whole_packs_end(job);
  const std::byte* const source = job.sources[0];
  using Deep = Column<kInFlight>;
  // With other kinds of load in the same loop, ptxas puts a wait among the aligned ones.
  if (bytes_past(source, kPackBytes) == 0) {
    for_each_column<Deep>(threadIdx.x, end, [&](Deep column) {
      Deep::Packs packs = {};
      column.load(AlignedAccess{}, source, packs);
      column.scatter(packs, job);
    });
  } else {
    for_each_column<Deep>(threadIdx.x, end,
                          [&](Deep column) { column.scatter(column.fetch(source), job); });
  }
  const PartialAccess rest{static_cast<std::uint32_t>(job.bytes - end)};
  if (rest.bytes == 0 || !takes_partial_pack()) return;
  const Pack pack = rest.load(source + end);
#pragma unroll 1
  for (std::uint32_t i = 0; i < job.destination_count; ++i)
    rest.store(pack, job.destinations[i] + end);
}

template <typename Reduction>
class ReducePass {
 public:
  __device__ ReducePass(const ReduceJob& job, const Reduction& reduction)
      : job_(job),
        reduction_(reduction),
        count_(job.source_count),
        scaled_(job.op == Op::premultiplied_sum ? job.scaled_source : -1) {}

  __device__ void run() const {
    std::uint64_t pack = threadIdx.x;
    const std::uint64_t end = job_.bytes;
    if (count_ <= (Reduction::kCommon ? 8 : 2)) {
      if (count_ <= 2) {
        reduce_few<2>();
      } else if constexpr (Reduction::kCommon) {
        count_ <= 4 ? reduce_few<4>() : reduce_few<8>();
      }
      if (end % kPackBytes == 0 || !takes_partial_pack()) return;
      pack = end / kPackBytes;
    }
    for_each_column<AnyPack>(pack, end, [&](AnyPack column) {
      column.scatter({{reduction_.finish(reduce_many(column))}}, job_);
    });
  }

 private:
  using Value = typename Reduction::Value;
  using AnyPack = Column<1, true>;

  // Fewer than kInFlight, to leave registers for the subtrees that wait.
  static constexpr int kGroup = 4;
  static constexpr int kLevels = 6;
  static_assert(kGroup << kLevels >= kMaxRanks);

  // The whole packs of up to kWidth sources. The fewer they are, the more packs of each.
  template <int kWidth>
  __device__ void reduce_few() const {
    constexpr int kDepth = kInFlight / kWidth;
    for_each_column<Column<kDepth>>(threadIdx.x, whole_packs_end(job_), [&](auto column) {
      const auto loaded = gather<kWidth>(column, 0);
      typename Column<kDepth>::Packs results = {};
#pragma unroll
      for (int row = 0; row < kDepth; ++row)
        if (column.has(row))
          results.at[row] = reduction_.finish(tree<0, kWidth>(loaded, row, count_));
      column.scatter(results, job_);
    });
  }

  // One pack of any number of sources, in groups of kGroup. Subtrees of equal size merge as
  // carries do in a binary counter, and those left over at the end merge from the right. Each digit
  // of the counter has its own registers, because an indexed stack would lie in memory.
  __device__ Value reduce_many(AnyPack column) const {
    Value waiting[kLevels] = {};
#pragma unroll 1
    for (std::uint32_t first = 0;; first += kGroup) {
      Value value = tree<0, kGroup>(gather<kGroup>(column, first), 0, count_ - first);
      if (count_ <= kGroup) return value;
      const bool last = count_ - first <= kGroup;
      bool carries = true;
#pragma unroll
      for (int level = 0; level < kLevels; ++level) {
        if ((first & kGroup << level) != 0) {
          if (carries) value = combine(waiting[level], value);
        } else if (carries && !last) {
          waiting[level] = value;
          carries = false;
        }
      }
      if (last) return value;
    }
  }

  // A column of up to kWidth sources, from source `first` on. The usual ones load in straight code.
  // While those loads are under way, the sources that are out of line or must be pre-multiplied
  // take turns in one copy of the long code that they need.
  template <int kWidth, typename AnyColumn>
  __device__ auto gather(AnyColumn column, std::uint32_t first) const {
    const std::byte* const* sources = job_.sources + first;
    const std::uint32_t count = count_ - first;
    const std::uint32_t scaled = scaled_ - first;

    const std::byte* from[kWidth];
    std::uint32_t aligned = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kWidth; ++i) {
      from[i] = i < count ? sources[i] : nullptr;
      if (bytes_past(from[i], kPackBytes) == 0) aligned |= 1U << i;
    }
    const std::uint32_t present = (1U << (count < kWidth ? count : kWidth)) - 1;
    std::uint32_t usual = column.is_whole() ? present & aligned : 0;
    if (Reduction::kCommon && scaled < kWidth) usual &= ~(1U << scaled);

    Registers<typename AnyColumn::Packs, kWidth> loaded = {};
    // This branch has every pointer arrive first. To wait for one later is to wait for packs too.
    if (usual != 0) {
#pragma unroll
      for (std::uint32_t i = 0; i < kWidth; ++i)
        if ((usual >> i & 1) != 0) column.load(AlignedAccess{}, from[i], loaded.at[i]);
    }

    const std::uint32_t unusual = present & ~usual;
#pragma unroll 1
    for (std::uint32_t source = 0; unusual >> source != 0; ++source) {
      if ((unusual >> source & 1) == 0) continue;
      auto packs = column.fetch(sources[source]);
      if constexpr (Reduction::kCommon) {
        if (source == scaled) {
#pragma unroll
          for (Pack& pack : packs.at) pack = Reduction::scale(pack, job_.factor);
        }
      }
#pragma unroll
      for (std::uint32_t i = 0; i < kWidth; ++i)
        if (i == source) loaded.at[i] = packs;
    }
    return loaded;
  }

  // S(kFirst, min(kFirst + kSpan, count)) over one row.
  template <int kFirst, int kSpan, typename Loaded>
  __device__ Value tree(const Loaded& loaded, int row, std::uint32_t count) const {
    if constexpr (kSpan == 1) {
      return reduction_.widen(loaded.at[kFirst].at[row]);
    } else {
      constexpr int kHalf = kSpan / 2;
      const Value left = tree<kFirst, kHalf>(loaded, row, count);
      if (count <= kFirst + kHalf) return left;
      return combine(left, tree<kFirst + kHalf, kHalf>(loaded, row, count));
    }
  }

  __device__ Value combine(Value left, const Value& right) const {
#pragma unroll
    for (std::size_t i = 0; i < std::extent_v<decltype(left.at)>; ++i)
      left.at[i] = reduction_.combine(left.at[i], right.at[i]);
    return left;
  }

  const ReduceJob& job_;
  Reduction reduction_;
  std::uint32_t count_;
  std::uint32_t scaled_;
};

}  // namespace ringfold::detail::device
