// The two kinds of work for run_lanes(). In both, slice s is that of block s % Geometry::blocks.
#pragma once

#include "cuda/kernels/lanes.cuh"

namespace ringfold::detail::device {

__device__ __forceinline__ std::uint64_t slice_at(const Setting& setting, std::uint64_t turn) {
  return turn * setting.geometry.blocks + blockIdx.x;
}

// The bytes of `total` that lie in the slice that starts at `start`.
__device__ __forceinline__ std::uint32_t slice_length(std::uint64_t total, std::uint64_t start,
                                                      std::uint32_t shift) {
  if (start >= total) return 0;
  return (total - start) >> shift != 0 ? 1U << shift : static_cast<std::uint32_t>(total - start);
}

// A routine, fitted to a call's buffers.
class PlanWork {
 public:
  static constexpr bool kNamesMessages = false;

  __device__ __forceinline__ PlanWork(const CollectiveArguments& call, Block& block)
      : call_(call), shared_(block.shared) {
    bounds_ = block.take_anywhere<std::uint64_t>(call.bound_count != 0 ? call.bound_count
                                                                       : call.code.blocks + 1);
    code_ = reinterpret_cast<const std::byte*>(block.keep_near(
        reinterpret_cast<const std::uint64_t*>(call.code.start), call.code.bytes / 8));
  }

  // For all threads, between Block::enter() and Block::resume().
  __device__ __forceinline__ void cut() const {
    if (call_.bound_count != 0) {
      copy_items(bounds_, call_.bound_count <= kInlineBounds ? call_.bounds : call_.table,
                 call_.bound_count);
      return;
    }
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i <= call_.code.blocks; i += blockDim.x) {
      // The fraction is at most 1, and its terms have 32 bits, so nothing overflows.
      const Fraction start = array<Fraction>(call_.code.starts)[i];
      if (start.denominator == 1) {
        bounds_[i] = call_.count * start.numerator;
        continue;
      }
      const std::uint64_t whole = call_.count / start.denominator;
      const std::uint64_t rest = call_.count - whole * start.denominator;
      bounds_[i] = whole * start.numerator + rest * start.numerator / start.denominator;
    }
  }

  __device__ __forceinline__ void start(Cursor& cursor, std::uint32_t lane) const {
    const LaneCode code = array<LaneCode>(0)[lane];
    Cursor fresh{.hop = {.envelope = {call_.envelope[0] + shared_.call_number, call_.envelope[1],
                                      call_.envelope[2]}},
                 .first = code.first,
                 .step = code.first,
                 .end = code.end};
    settle(fresh);
    cursor = fresh;
  }

  // On a copy, in registers: any store to the cursor would have the code loaded again.
  __device__ __forceinline__ void advance(Cursor& cursor) const {
    Cursor next = cursor;
    move_on(next);
    settle(next);
    cursor = next;
  }

  __device__ __forceinline__ Piece piece(const Cursor& cursor, std::uint32_t index) const {
    const StepCode& step = step_of(cursor);
    const PieceCode code = piece_of(step, index);
    const std::uint64_t start = slice_at(call_.setting, cursor.turn) << call_.slice_shift;
    const std::uint32_t bytes =
        slice_length(count_of(step, code) * call_.element_bytes, start, call_.slice_shift);
    const std::uint64_t done = bytes != 0 ? start : 0;
    return {address(step.source, code, cursor.turn, done),
            address(step.destination, code, cursor.turn, done), bytes};
  }

  __device__ __forceinline__ void describe(ReduceJob& job, const Cursor& cursor) const {
    const StepCode& step = step_of(cursor);
    const bool scales = call_.op == Op::premultiplied_sum && step.source == Place::input;
    job.only_copies = job.source_count == 1 && !scales && !call_.reduces_one;
    job.type = call_.type;
    job.op = call_.op;
    job.divisor = step.completes ? call_.ranks : 1;
    job.scaled_source = scales ? step.local_operand : -1;
    job.factor = call_.factor;
  }

 private:
  template <typename Item>
  __device__ __forceinline__ const Item* array(std::uint32_t offset) const {
    return reinterpret_cast<const Item*>(code_ + offset);
  }

  __device__ __forceinline__ const StepCode& step_of(const Cursor& cursor) const {
    return array<StepCode>(call_.code.steps)[cursor.step];
  }

  __device__ __forceinline__ PieceCode piece_of(const StepCode& step, std::uint32_t index) const {
    return array<PieceCode>(call_.code.pieces)[step.first_piece + index];
  }

  // Only an uneven all-to-all cuts its output in a way of its own.
  __device__ __forceinline__ const std::uint64_t* bounds_of(Place place) const {
    const std::uint32_t one_side = call_.code.blocks + 1;
    return place != Place::input && call_.bound_count > one_side ? bounds_ + one_side : bounds_;
  }

  __device__ __forceinline__ std::uint64_t count_of(const StepCode& step, PieceCode piece) const {
    const std::uint64_t* const bounds = bounds_of(step.source);
    return bounds[piece.block + 1] - bounds[piece.block];
  }

  // Of the slice that follows the first `done` bytes of the piece.
  __device__ __forceinline__ std::byte* address(Place place, PieceCode piece, std::uint64_t turn,
                                                std::uint64_t done) const {
    if (place == Place::peer) return nullptr;
    if (place == Place::scratch) {
      const std::uint64_t stride = std::uint64_t{piece.scratch_slot} * kBurst + turn % kBurst;
      return call_.scratch + blockIdx.x * call_.scratch_bytes + (stride << call_.slice_shift);
    }
    // No plan writes the input.
    const bool is_input = place == Place::input;
    std::byte* const base = is_input ? const_cast<std::byte*>(call_.input) : call_.output;
    if (is_input ? call_.input_is_share : call_.output_is_share) return base + done;
    return base + bounds_of(place)[piece.block] * call_.element_bytes + done;
  }

  __device__ __forceinline__ void move_on(Cursor& cursor) const {
    const std::uint64_t next = cursor.turn + 1;
    const bool more = slice_at(call_.setting, next) < call_.slices;
    if (more && next % kBurst != 0) {
      cursor.turn = next;
    } else if (cursor.step + 1 != cursor.end) {
      ++cursor.step;
      cursor.turn -= cursor.turn % kBurst;
    } else if (more) {
      cursor.step = cursor.first;
      cursor.turn = next;
    } else {
      cursor.step = cursor.end;
    }
  }

  // Stays on the present step if it moves anything, and otherwise on the next that does.
  __device__ __forceinline__ void settle(Cursor& cursor) const {
    for (; cursor.step != cursor.end; move_on(cursor)) {
      const StepCode& step = step_of(cursor);
      const std::uint64_t start = slice_at(call_.setting, cursor.turn) << call_.slice_shift;
      cursor.first_piece = piece(cursor, 0);
      std::uint32_t bytes = cursor.first_piece.bytes;
      std::uint32_t payload_bytes = bytes;
#pragma unroll 1
      for (std::uint32_t i = 1; i < step.pieces; ++i) {
        const std::uint32_t length = slice_length(
            count_of(step, piece_of(step, i)) * call_.element_bytes, start, call_.slice_shift);
        bytes = padded(bytes) + length;
        payload_bytes += length;
      }
      // The first slice goes even if it is empty, because it carries the signature.
      if (bytes == 0 && start != 0) continue;
      Hop& hop = cursor.hop;
      hop.ports = array<std::uint16_t>(call_.code.ports) + step.first_port;
      hop.receives = step.receives;
      hop.sends = step.sends;
      hop.local_operand = step.local_operand;
      hop.pieces = step.pieces;
      hop.bytes = bytes;
      hop.payload_bytes = payload_bytes;
      if (call_.counts_by_pair) hop.envelope[1] = count_of(step, piece_of(step, 0));
      return;
    }
  }

  const CollectiveArguments& call_;
  const Shared& shared_;
  const std::byte* code_;
  // In elements; see CollectiveArguments::bounds.
  std::uint64_t* bounds_;
};

// Sends, receives and copies. A lane's steps are moves, each of which ends before the next begins.
class BatchWork {
 public:
  static constexpr bool kNamesMessages = true;

  // Between Block::enter() and Block::resume().
  __device__ __forceinline__ BatchWork(const BatchArguments& batch, Block& block)
      : setting_(batch.setting) {
    const std::uint64_t* const words = block.keep_near(
        batch.word_count <= kInlineBatchWords ? batch.words : batch.table, batch.word_count);
    lanes_ = reinterpret_cast<const LaneCode*>(words);
    moves_ = reinterpret_cast<const MoveCode*>(lanes_ + batch.lanes);
  }

  __device__ __forceinline__ void start(Cursor& cursor, std::uint32_t lane) const {
    cursor.turn = 0;
    cursor.step = lanes_[lane].first;
    cursor.end = lanes_[lane].end;
    settle(cursor);
  }

  __device__ __forceinline__ void advance(Cursor& cursor) const {
    ++cursor.turn;
    settle(cursor);
  }

  // A move has no other.
  __device__ __forceinline__ static Piece piece(const Cursor& cursor, std::uint32_t /*index*/) {
    return cursor.first_piece;
  }

  __device__ __forceinline__ static void describe(ReduceJob& job, const Cursor& /*cursor*/) {
    job.only_copies = true;
  }

 private:
  __device__ __forceinline__ void settle(Cursor& cursor) const {
    for (; cursor.step != cursor.end; ++cursor.step, cursor.turn = 0) {
      const MoveCode& move = moves_[cursor.step];
      const std::uint64_t start = slice_at(setting_, cursor.turn) << move.slice_shift;
      const std::uint32_t bytes = slice_length(move.bytes, start, move.slice_shift);
      if (bytes == 0 && start != 0) continue;
      cursor.first_piece = {move.from != nullptr ? move.from + start : nullptr,
                            move.to != nullptr ? move.to + start : nullptr, bytes};
      cursor.hop = {.ports = &move.port,
                    .receives = move.receives,
                    .sends = move.sends,
                    .local_operand = move.receives,
                    .pieces = 1,
                    .bytes = bytes,
                    .payload_bytes = bytes,
                    .envelope = {move.envelope[0], move.envelope[1], move.envelope[2]}};
      return;
    }
  }

  const Setting& setting_;
  const LaneCode* lanes_;
  const MoveCode* moves_;
};

}  // namespace ringfold::detail::device
