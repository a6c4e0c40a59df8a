// Runs a block's lanes, taking a step in each that is ready and waiting for none.
//
// What the lanes hold comes from a `Work`, which has, for one thread at a time:
//   void start(Cursor&, lane)       puts a cursor on the block's first step in that lane
//   void advance(Cursor&)           puts it on the next, passing over those with nothing to move
//   Piece piece(const Cursor&, i)   a piece of the present step, after Cursor::first_piece
//   void describe(ReduceJob&, const Cursor&)   the arithmetic of the present step
// and the constant kNamesMessages: whether a wait is named after its message, not after the call.
#pragma once

#include "cuda/kernels/protocol.cuh"
#include "cuda/kernels/reduce_copy.cuh"
#include "cuda/kernels/watch.cuh"

namespace ringfold::detail::device {

__device__ __forceinline__ std::uint32_t padded(std::uint32_t bytes) {
  return (bytes + kPieceAlignment - 1) & ~(kPieceAlignment - 1);
}

// Where the step's n-th small message lies unpacked. Its result follows the last.
__device__ __forceinline__ std::byte* unpacked(const Block& block, std::uint32_t n) {
  return block.shared.unpacked + std::size_t{n} * block.setting.geometry.small_bytes;
}

// Makes the job for one piece, which starts at `offset` in the messages. A barrier must follow.
template <typename Work>
__device__ __forceinline__ void aim(const Block& block, const Work& work, const Cursor& cursor,
                                    std::uint32_t index, std::uint32_t offset) {
  const Geometry& geometry = block.setting.geometry;
  Shared& shared = block.shared;
  const Hop hop = cursor.hop;
  const bool small = is_small(geometry, hop.bytes);
#pragma unroll 1
  for (std::uint32_t i = from_quarter(); i < hop.receives; i += blockDim.x) {
    const Port& port = block.ports[hop.ports[i]];
    const std::byte* const message =
        small ? unpacked(block, i) : plain_area(geometry, port.inbox, number_after(port.received));
    shared.sources[i < hop.local_operand ? i : i + 1] = message + offset;
  }
  const std::uint32_t outgoing = small && hop.sends > 1 ? 1 : hop.sends;
#pragma unroll 1
  for (std::uint32_t i = from_quarter(); i < outgoing; i += blockDim.x) {
    const Port& port = block.ports[hop.ports[hop.receives + i]];
    std::byte* const message = small ? unpacked(block, hop.receives)
                                     : plain_area(geometry, port.outbox, number_after(port.sent));
    shared.destinations[i] = message + offset;
  }
  if (!is_clerk()) return;

  const Piece piece = index == 0 ? cursor.first_piece : work.piece(cursor, index);
  ReduceJob job{.sources = shared.sources,
                .destinations = shared.destinations,
                .source_count = hop.receives,
                .destination_count = outgoing,
                .bytes = piece.bytes};
  if (piece.source != nullptr) {
    shared.sources[hop.local_operand] = piece.source;
    ++job.source_count;
  }
  work.describe(job, cursor);
  const bool already_there = job.only_copies && piece.destination == piece.source;
  if (piece.destination != nullptr && !already_there) {
    shared.destinations[job.destination_count++] = piece.destination;
  }
  shared.job = job;
  if (index == 0) shared.hop = hop;
}

// Whether, of this thread's ports, one lacks its message's header or a credit.
__device__ __forceinline__ bool lacks_any(const Block& block, const Watch& watch, const Hop& hop) {
  bool lacking = false;
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < hop.receives; i += blockDim.x) {
    const Port& port = block.ports[hop.ports[i]];
    if (has_arrived(block.setting, port, hop)) continue;
    watch.miss(port.peer);
    lacking = true;
  }
#pragma unroll 1
  for (std::uint32_t i = from_last_thread(); i < hop.sends; i += blockDim.x) {
    Port& port = block.ports[hop.ports[hop.receives + i]];
    if (outstanding_at_most(port, kSlots - 1)) continue;
    watch.miss(port.peer);
    lacking = true;
  }
  return lacking;
}

// Numbers the words of a step's small messages for the threads, with gaps that save a division.
// A gap unpacks as 0, within its message's room.
class WordPlaces {
 public:
  __device__ __forceinline__ explicit WordPlaces(const Hop& hop) : words_(words_in(hop.bytes)) {
    if (words_ > 1) shift_ = 32 - __clz(static_cast<int>(words_ - 1));
  }

  __device__ __forceinline__ std::uint32_t in(std::uint32_t messages) const {
    return messages << shift_;
  }
  __device__ __forceinline__ std::uint32_t message(std::uint32_t i) const { return i >> shift_; }
  __device__ __forceinline__ std::uint32_t word(std::uint32_t i) const {
    return i & ((1U << shift_) - 1);
  }
  __device__ __forceinline__ bool is_gap(std::uint32_t i) const { return word(i) >= words_; }

 private:
  std::uint32_t words_;
  std::uint32_t shift_ = 0;
};

// Copies this thread's share of the step's small messages to shared memory. False if a word of them
// is still on its way, which is rare, as the header was sent last.
__device__ __forceinline__ bool unpack(const Block& block, const Watch& watch, const Hop& hop) {
  constexpr std::uint32_t kLoads = 4;
  const WordPlaces places(hop);
  const std::uint32_t all = places.in(hop.receives);
  bool whole = true;
#pragma unroll 1
  for (std::uint32_t first = threadIdx.x; first < all; first += kLoads * blockDim.x) {
    std::uint64_t loaded[kLoads] = {};
    std::uint32_t numbers[kLoads] = {};
#pragma unroll
    for (std::uint32_t k = 0; k < kLoads; ++k) {
      const std::uint32_t i = first + k * blockDim.x;
      if (i >= all) break;
      if (places.is_gap(i)) continue;
      const Port& port = block.ports[hop.ports[places.message(i)]];
      numbers[k] = number_after(port.received);
      std::uint64_t* const area = flagged_area(block.setting.geometry, port.inbox, numbers[k]);
      loaded[k] = flag(area[places.word(i)]).load(kRelaxed);
    }
#pragma unroll
    for (std::uint32_t k = 0; k < kLoads; ++k) {
      const std::uint32_t i = first + k * blockDim.x;
      if (i >= all) break;
      reinterpret_cast<std::uint32_t*>(unpacked(block, places.message(i)))[places.word(i)] =
          static_cast<std::uint32_t>(loaded[k]);
      if (flag_of(loaded[k]) == numbers[k]) continue;
      watch.miss(block.ports[hop.ports[places.message(i)]].peer);
      whole = false;
    }
  }
  return whole;
}

// Sends this thread's share of a small result to every peer.
__device__ __forceinline__ void pack(const Block& block, const Hop& hop) {
  const auto* const result = reinterpret_cast<const std::uint32_t*>(unpacked(block, hop.receives));
  const WordPlaces places(hop);
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < places.in(hop.sends); i += blockDim.x) {
    if (places.is_gap(i)) continue;
    const Port& port = block.ports[hop.ports[hop.receives + places.message(i)]];
    const std::uint32_t number = number_after(port.sent);
    std::uint64_t* const area = flagged_area(block.setting.geometry, port.outbox, number);
    flag(area[places.word(i)]).store(flagged(result[places.word(i)], number), kRelaxed);
  }
}

// Takes the lane's present step if it is ready. Either way it ends with a barrier.
template <typename Class, typename Work>
__device__ __forceinline__ bool try_step(const Block& block, const Watch& watch, const Work& work,
                                         Cursor& cursor) {
  const Geometry& geometry = block.setting.geometry;
  Shared& shared = block.shared;
  const Hop next = cursor.hop;
  if (is_clerk() || from_quarter() < next.receives + next.sends) aim(block, work, cursor, 0, 0);
  if (__syncthreads_or(lacks_any(block, watch, next)) != 0) return false;
  if (is_small(geometry, shared.hop.bytes) && shared.hop.receives != 0) {
    if (__syncthreads_or(!unpack(block, watch, shared.hop)) != 0) return false;
  }

  for (std::uint32_t index = 0, offset = 0;;) {
    // In a small step the clerk moves no data, so this takes no time of its own.
    if (++index == shared.hop.pieces && is_clerk()) work.advance(cursor);
    if (shared.job.bytes != 0 && shared.job.destination_count != 0) reduce_copy<Class>(shared.job);
    if (index == shared.hop.pieces) break;
    offset += padded(static_cast<std::uint32_t>(shared.job.bytes));
    __syncthreads();  // Nobody reads the job any more.
    aim(block, work, cursor, index, offset);
    __syncthreads();  // The next job is whole.
  }

  const Hop hop = shared.hop;
  __syncthreads();  // The sources have been read, and the result written.
  if (is_small(geometry, hop.bytes) && hop.sends != 0) {
    pack(block, hop);
    __syncthreads();  // Nobody needs the ports' counts any more.
  }
#pragma unroll 1
  for (std::uint32_t i = from_last_thread(); i < hop.sends; i += blockDim.x) {
    publish(geometry, block.ports[hop.ports[hop.receives + i]], hop);
  }
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < hop.receives; i += blockDim.x) {
    release(geometry, block.ports[hop.ports[i]], hop);
  }
  if (is_clerk()) shared.sent_bytes += std::uint64_t{hop.payload_bytes} * hop.sends;
  __syncthreads();  // The ports are ready for the next step.
  return true;
}

// Whether the proxy has released all that the block sent through it. It is a barrier.
__device__ __forceinline__ bool flushed(const Block& block, const Watch& watch) {
  bool lacking = false;
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < block.setting.port_count; i += blockDim.x) {
    Port& port = block.ports[i];
    if (!port.proxied || outstanding_at_most(port, 0)) continue;
    watch.miss(port.peer);
    lacking = true;
  }
  return __syncthreads_or(lacking) == 0;
}

// Follows Block::resume(), and ends with a barrier.
template <typename Class, typename Work>
__device__ __forceinline__ void run_lanes(const Block& block, Watch& watch, const Work& work,
                                          Cursor* cursors, std::uint32_t lanes) {
#pragma unroll 1
  for (std::uint32_t lane = threadIdx.x; lane < lanes; lane += blockDim.x) {
    work.start(cursors[lane], lane);
  }
  __syncthreads();  // The cursors are ready.
  for (;;) {
    bool moved = false;
    bool running = false;
#pragma unroll 1
    for (Cursor* cursor = cursors; cursor != cursors + lanes; ++cursor) {
      if (cursor->step == cursor->end) continue;
      const std::uint64_t* const envelope = cursor->hop.envelope;
      if (Work::kNamesMessages) watch.name(envelope[0], envelope[1], envelope[2]);
      moved |= try_step<Class>(block, watch, work, *cursor);
      running |= cursor->step != cursor->end;
    }
    if (!running && (!block.setting.proxied || flushed(block, watch))) break;
    if (!watch.end_round(moved)) break;
  }
  watch.end();
}

}  // namespace ringfold::detail::device
