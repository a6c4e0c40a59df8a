// The loops of reduce_copy(). Of a block's N threads, thread t takes packs t, t + N, and so on, so
// a warp's accesses are contiguous. Memory is far away: each turn of a loop issues up to kInFlight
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

// A thread's packs for one turn: the first at `offset`, and the others `stride` bytes apart, as far
// as they begin within `extent` bytes of it.
template <int kDepth>
struct Column {
  using Packs = Registers<Pack, kDepth>;

  std::uint64_t offset;
  std::uint32_t stride;
  std::uint32_t extent;

  __device__ bool has(int row) const { return row == 0 || row * stride < extent; }
  // Only a column of one pack can hold a partial one.
  __device__ bool is_whole() const { return kDepth > 1 || extent >= kPackBytes; }

  template <typename Access>
  __device__ void load(Access access, const std::byte* source, Packs& packs) const {
#pragma unroll
    for (int row = 0; row < kDepth; ++row)
      if (has(row)) packs.at[row] = access.load(source + offset + row * stride);
  }

  template <typename Access>
  __device__ void store(Access access, const Packs& packs, std::byte* destination) const {
#pragma unroll
    for (int row = 0; row < kDepth; ++row)
      if (has(row)) access.store(packs.at[row], destination + offset + row * stride);
  }

  // Calls `use` with the access for `buffer`.
  template <typename Use>
  __device__ void reach(const std::byte* buffer, Use use) const {
    if constexpr (kDepth == 1) {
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

// Calls `visit` with each of this thread's columns from `offset` to `end`.
template <int kDepth, typename Visit>
__device__ inline void for_each_column(std::uint64_t offset, std::uint64_t end, Visit visit) {
  const std::uint32_t stride = blockDim.x * kPackBytes;
  const std::uint32_t step = kDepth * stride;
#pragma unroll 1
  for (; offset < end; offset += step) {
    const std::uint64_t rest = end - offset;
    visit(Column<kDepth>{offset, stride, rest < step ? static_cast<std::uint32_t>(rest) : step});
  }
}

__device__ inline std::uint64_t own_first_pack() { return threadIdx.x * kPackBytes; }

// Where the partial pack begins, if there is one.
__device__ inline std::uint64_t whole_packs_end(const ReduceJob& job) {
  return job.bytes - job.bytes % kPackBytes;
}

// In a short job, this thread has nothing else to do.
__device__ inline bool takes_partial_pack() { return threadIdx.x == blockDim.x - 1; }

__device__ inline void copy_pass(const ReduceJob& job) {
  const std::uint64_t end = whole_packs_end(job);
  for_each_column<kInFlight>(own_first_pack(), end, [&](const Column<kInFlight>& column) {
    column.scatter(column.fetch(job.sources[0]), job);
  });
  const PartialAccess rest{static_cast<std::uint32_t>(job.bytes - end)};
  if (rest.bytes == 0 || !takes_partial_pack()) return;
  const Pack pack = rest.load(job.sources[0] + end);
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
    std::uint64_t offset = own_first_pack();
    if (count_ <= (Reduction::kCommon ? 4 : 2)) {
      if (count_ <= 2) {
        reduce_few<2>();
      } else if constexpr (Reduction::kCommon) {
        reduce_few<4>();
      }
      if (!takes_partial_pack()) return;
      offset = whole_packs_end(job_);
    }
    for_each_column<1>(offset, job_.bytes, [&](const Column<1>& column) {
      column.scatter({{reduction_.finish(reduce_many(column))}}, job_);
    });
  }

 private:
  using Value = typename Reduction::Value;

  // Enough for kInFlight << kLevels sources.
  static constexpr int kLevels = 5;
  static_assert(kInFlight << kLevels >= kMaxRanks);

  // The whole packs of up to kWidth sources. The fewer they are, the more packs of each.
  template <int kWidth>
  __device__ void reduce_few() const {
    constexpr int kDepth = kInFlight / kWidth;
    for_each_column<kDepth>(own_first_pack(), whole_packs_end(job_), [&](Column<kDepth> column) {
      const auto loaded = gather<kWidth>(column, 0);
      typename Column<kDepth>::Packs results = {};
#pragma unroll
      for (int row = 0; row < kDepth; ++row)
        if (column.has(row))
          results.at[row] = reduction_.finish(tree<0, kWidth>(loaded, row, count_));
      column.scatter(results, job_);
    });
  }

  // One pack of any number of sources, in groups of kInFlight. Subtrees of equal size merge as
  // carries do in a binary counter, and those left over at the end merge from the right. Each digit
  // of the counter has its own registers, because an indexed stack would lie in memory.
  __device__ Value reduce_many(const Column<1>& column) const {
    Value waiting[kLevels] = {};
#pragma unroll 1
    for (std::uint32_t first = 0;; first += kInFlight) {
      Value value = tree<0, kInFlight>(gather<kInFlight>(column, first), 0, count_ - first);
      if (count_ <= kInFlight) return value;
      const bool last = count_ - first <= kInFlight;
      bool carries = true;
#pragma unroll
      for (int level = 0; level < kLevels; ++level) {
        if ((first & kInFlight << level) != 0) {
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
  template <int kWidth, int kDepth>
  __device__ auto gather(const Column<kDepth>& column, std::uint32_t first) const {
    const std::byte* const* sources = job_.sources + first;
    const std::uint32_t count = count_ - first;
    const std::uint32_t scaled = Reduction::kCommon ? scaled_ - first : ~0U;

    const std::byte* from[kWidth];
#pragma unroll
    for (std::uint32_t i = 0; i < kWidth; ++i) from[i] = i < count ? sources[i] : nullptr;

    Registers<typename Column<kDepth>::Packs, kWidth> loaded = {};
    std::uint32_t unusual = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kWidth; ++i) {
      const bool usual = bytes_past(from[i], kPackBytes) == 0 && i != scaled && column.is_whole();
      if (i < count && usual) column.load(AlignedAccess{}, from[i], loaded.at[i]);
      if (i < count && !usual) unusual |= 1U << i;
    }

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
