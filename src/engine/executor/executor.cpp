#include "engine/executor/executor.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "reduce/float_mode.hpp"

// A small call is little more than these functions, and calling them would double its cost.
#define RINGFOLD_HOT [[gnu::always_inline]] inline

namespace ringfold::detail {
namespace {

// Steps that a lane may take before other lanes, other groups and aborts get their turn.
constexpr int kTurn = 16;

// Smaller messages need no slot.
constexpr std::size_t kSmallestReuse = 64;

void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (to != nullptr && to != from) std::memcpy(to, from, bytes);
}

bool all_writable(const Program::Step& step, std::size_t bytes) {
  return std::all_of(step.sends.begin(), step.sends.end(),
                     [&](const Port& port) { return port.channel->writable(bytes); });
}

RINGFOLD_HOT void release_sources(const Program::Step& step, const std::byte** operands) {
  for (const Program::Receive& used : step.receives) {
    operands[used.operand] = nullptr;
    used.port.channel->release();
  }
}

void grow(std::vector<std::byte>& buffer, std::size_t bytes) {
  if (buffer.size() < bytes) buffer = std::vector<std::byte>(bytes);
}

}  // namespace

RINGFOLD_HOT bool Executor::lends_to(const Port& port, const Step& step) const {
  const bool from_input = step.destination == Place::peer && step.source == Place::input;
  return !port.mapped || (from_input ? task_.lends_input : task_.lends_output);
}

RINGFOLD_HOT bool Executor::may_lend(const Step& step) const {
  return lends_to(step.sends.back(), step) &&
         step.lending >= (in_place_ ? Lending::always : Lending::out_of_place);
}

RINGFOLD_HOT const std::byte* Executor::receive(const Port& port, std::size_t bytes,
                                                std::byte* landing, unsigned patience) {
  const transport::Message* message = nullptr;
  while ((message = port.channel->poll()) == nullptr) {
    if (patience-- == 0) return nullptr;
  }
  if (!task_.signature.matches(message->envelope) || message->bytes != bytes) [[unlikely]] {
    refuse(port, *message);
  }
  if (message->data != nullptr && !message->borrowed && !task_.timed) [[likely]] {
    return message->data;
  }
  return receive_slowly(port, *message, landing);
}

// Those that its lane has received from before this one have agreed, and may have left since.
[[gnu::cold, gnu::noinline]] void Executor::refuse(const Port& port,
                                                   const transport::Message& message) const {
  std::vector<int> allies;
  for (const Program::Lane& lane : task_.program->lanes) {
    std::vector<int> earlier;
    for (const Step& step : lane.steps) {
      const auto is_refused = [&](const auto& one) { return one.port.channel == port.channel; };
      if (std::ranges::any_of(step.receives, is_refused)) {
        allies = earlier;
        break;
      }
      for (const Program::Receive& taken : step.receives) earlier.push_back(taken.port.peer);
    }
  }
  fail_mismatch(port.peer, Signature(message.envelope), world_rank_, task_.signature, group_,
                std::move(allies));
}

[[gnu::noinline]] const std::byte* Executor::receive_slowly(const Port& port,
                                                            const transport::Message& message,
                                                            std::byte* landing) {
  if (std::exchange(task_.timed, false)) first_arrival_ = Clock::now();
  const std::byte* data = port.payload_of(message, landing);
  borrowed_ |= message.borrowed;
  return data;
}

// Takes in whatever has come, even if the step must still wait for more.
RINGFOLD_HOT bool Executor::gather(const Step& step, std::size_t bytes, std::byte* landing,
                                   const std::byte** operands, unsigned patience) {
  bool complete = true;
  for (const Program::Receive& awaited : step.receives) {
    const std::byte*& operand = operands[awaited.operand];
    if (operand != nullptr) continue;
    operand = receive(awaited.port, bytes, landing, patience);
    if (operand == nullptr) [[unlikely]] {
      complete = false;
      patience = 0;
    }
  }
  return complete;
}

[[gnu::noinline]] void Executor::copy_by_kernel(const Step& step, std::size_t bytes,
                                                const std::byte** operands,
                                                const Outcome& outcome) const {
  const auto unless_done = [&](std::byte* to, bool streams) -> std::byte* {
    if (outcome.refill != nullptr) return to;
    if (to == nullptr || to == operands[0]) return nullptr;
    if (!streams) return to;
    task_.kernels->stream(to, operands[0], bytes);
    return nullptr;
  };
  std::byte* const local =
      unless_done(outcome.local, task_.streams_to_output && step.destination == Place::output);
  std::byte* const staged = unless_done(outcome.staged, task_.streams_to_slots);
  if (local == nullptr && staged == nullptr) return;
  task_.kernels->copy_ahead({.sources = operands,
                             .source_count = 1,
                             .destination = local != nullptr ? local : staged,
                             .second_destination = local != nullptr ? staged : nullptr,
                             .count = bytes,
                             .second_source = outcome.refill,
                             .claimed = outcome.reused});
}

[[gnu::noinline]] void Executor::fill_slot(const Step& step, std::size_t bytes,
                                           const std::byte** operands, Outcome outcome) {
  const auto [copying, timed] = fill_tuner_.choose(bytes);
  const Deadline start = timed ? Clock::now() : Deadline();
  if (copying == Copying::plain) {
    copy(std::exchange(outcome.staged, nullptr), operands[0], bytes);
  } else if (copying == Copying::streamed) {
    task_.kernels->stream(std::exchange(outcome.staged, nullptr), operands[0], bytes);
  }
  copy_by_kernel(step, bytes, operands, outcome);
  if (timed) fill_tuner_.record(bytes, std::chrono::duration<double>(Clock::now() - start).count());
}

RINGFOLD_HOT void Executor::reduce(const Step& step, std::size_t bytes, const std::byte** operands,
                                   const Outcome& outcome) const {
  if (step.source_count != 1 || task_.reduces_one) {
    task_.kernel({.sources = operands,
                  .source_count = step.source_count,
                  .destination = outcome.local != nullptr ? outcome.local : outcome.staged,
                  .second_destination = outcome.local != nullptr ? outcome.staged : nullptr,
                  .count = bytes >> element_shift_,
                  .divisor = step.completes ? ranks_ : 1,
                  .second_source = outcome.refill,
                  .claimed = outcome.reused});
  } else if (task_.prefetches) {
    copy_by_kernel(step, bytes, operands, outcome);
  } else {
    copy(outcome.local, operands[0], bytes);
    copy(outcome.staged, operands[0], bytes);
  }
}

RINGFOLD_HOT void Executor::reduce_to_send(const Step& step, std::size_t bytes,
                                           const std::byte** operands, const Outcome& outcome) {
  if (task_.tunes_fills && outcome.staged != nullptr) {
    fill_slot(step, bytes, operands, outcome);
  } else {
    reduce(step, bytes, operands, outcome);
  }
}

// The memory of the step's first message, if this rank's next message will be built there.
RINGFOLD_HOT std::byte* Executor::reuse_source(const Step& step, std::size_t bytes,
                                               const std::byte** operands) const {
  if (bytes < kSmallestReuse || step.receives.empty() || task_.program->outlets.empty()) {
    return nullptr;
  }
  const Program::Receive& first = step.receives.front();
  return first.port.channel->reuse() ? const_cast<std::byte*>(operands[first.operand]) : nullptr;
}

RINGFOLD_HOT bool Executor::sources_intact(const Step& step) {
  if (!borrowed_) [[likely]] {
    return true;
  }
  for (const Program::Receive& read : step.receives) {
    if (!read.port.channel->intact()) spoiled_by_ = read.port.peer;
  }
  return spoiled_by_ == Error::kNoRank;
}

// The last channel is the one that reserved the memory.
void Executor::send_to_all(const Step& step, const std::byte* payload, std::size_t bytes,
                           bool lent) {
  for (const Port& port : step.sends) {
    port.channel->send(task_.signature.envelope(), payload, bytes, lent && lends_to(port, step));
    sent_bytes_ += bytes;
  }
}

[[gnu::noinline]] bool Executor::reduce_and_send(const Step& step, Slice slice,
                                                 const std::byte** operands) {
  if (!all_writable(step, slice.bytes)) return false;
  std::byte* const local = slice.destination;
  const std::byte* const resting = local != nullptr ? local : slice.source;
  reuse_source(step, slice.bytes, operands);
  // The result is written where it is sent from, and all destinations share that one copy.
  std::byte* const staged =
      step.sends.back().channel->reserve(slice.bytes, may_lend(step) ? resting : nullptr);
  reduce_to_send(step, slice.bytes, operands, {.local = local, .staged = staged});
  if (!sources_intact(step)) return false;
  send_to_all(step, staged != nullptr ? staged : resting, slice.bytes, staged == nullptr);
  return true;
}

RINGFOLD_HOT bool Executor::try_step(const Step& step, Slice slice, const std::byte** operands,
                                     unsigned patience) {
  if (step.only_sends && !task_.prefetches) {
    transport::Channel& channel = *step.sends.front().channel;
    if (!channel.writable(slice.bytes)) return false;
    channel.send(task_.signature.envelope(), slice.source, slice.bytes,
                 needs_flush_ && may_lend(step));
    sent_bytes_ += slice.bytes;
    return true;
  }

  // Reading the mode is slow, so it is done while the messages are still on their way.
  const DefaultFloatMode float_mode;
  std::byte* const landing = step.source_count == 1 ? slice.destination : nullptr;
  if (!gather(step, slice.bytes, landing, operands, patience)) return false;
  operands[step.local_operand] = slice.source;
  bool done = false;
  if (step.sends.empty()) {
    reduce(step, slice.bytes, operands,
           {.local = slice.destination, .reused = reuse_source(step, slice.bytes, operands)});
    done = sources_intact(step);
  } else {
    done = reduce_and_send(step, slice, operands);
  }
  operands[step.local_operand] = nullptr;
  if (done) release_sources(step, operands);
  return done;
}

// Slices are independent, and by the last step all of this burst has been sent, so sending early
// changes the order on no channel. It never waits for credit, so it adds no way to deadlock.
bool Executor::may_refill(const Program::Lane& lane, std::size_t bytes) const {
  if (!refills_ || !lane.can_refill || lane.step != &lane.steps.back()) return false;
  const Step& first = lane.steps.front();
  const std::size_t next = lane.slice + kBurst;
  return (next % kBurst == 0 || next == lane.refilled_until) &&
         bytes == task_.program->slice_bytes &&
         slice_of(first, first.pieces.front(), next).bytes == bytes &&
         (!task_.streams_to_output || lane.step->source_count != 1) &&
         first.sends.front().channel->writable(bytes);
}

// While the lines of a slot come from another core there is time to write them anew.
bool Executor::try_step_and_refill(Program::Lane& lane) {
  const Step& step = *lane.step;
  const Step& first = lane.steps.front();
  const Slice slice = slice_of(step, step.pieces.front(), lane.slice);
  const std::byte** operands = lane.operands.data();
  std::byte* const landing = step.source_count == 1 ? slice.destination : nullptr;
  if (!gather(step, slice.bytes, landing, operands, 0)) return false;
  const DefaultFloatMode float_mode;
  reuse_source(step, slice.bytes, operands);
  std::byte* const staged = first.sends.front().channel->reserve(slice.bytes, nullptr);
  operands[step.local_operand] = slice.source;
  reduce(step, slice.bytes, operands,
         {.local = slice.destination,
          .staged = staged,
          .refill = slice_of(first, first.pieces.front(), lane.slice + kBurst).source});
  operands[step.local_operand] = nullptr;
  if (!sources_intact(step)) return false;
  send_to_all(first, staged, slice.bytes, false);
  lane.refilled_until = lane.slice + kBurst + 1;
  release_sources(step, operands);
  return true;
}

// For a run, whose slices lie side by side only in its message, and for an input that has to be
// multiplied first.
bool Executor::try_step_by_pieces(Program::Lane& lane, std::size_t bytes) {
  const Step& step = *lane.step;
  const std::byte** operands = lane.operands.data();
  if (!gather(step, bytes, nullptr, operands, 0) || !all_writable(step, bytes)) return false;
  const DefaultFloatMode float_mode;
  std::byte* const staged =
      step.sends.empty() ? nullptr : step.sends.back().channel->reserve(bytes, nullptr);
  std::size_t packed = 0;
  for (const Program::Piece& piece : step.pieces) {
    const Slice slice = slice_of(step, piece, lane.slice);
    if (slice.bytes == 0) continue;
    operands[step.local_operand] = slice.source;
    if (task_.scale != nullptr && step.source == Place::input) {
      task_.scale(slice.source, scaled_.data(), slice.bytes >> element_shift_, factor_);
      operands[step.local_operand] = scaled_.data();
    }
    std::byte* const sent = staged != nullptr ? staged + packed : nullptr;
    reduce_to_send(step, slice.bytes, operands, {.local = slice.destination, .staged = sent});
    for (const Program::Receive& read : step.receives) operands[read.operand] += slice.bytes;
    packed += slice.bytes;
  }
  operands[step.local_operand] = nullptr;
  if (!sources_intact(step)) return false;
  send_to_all(step, staged, bytes, false);
  release_sources(step, operands);
  return true;
}

// A sender's time in a trial says nothing until its reader has taken nearly all.
RINGFOLD_HOT bool Executor::is_flushed(const Port& port) const {
  return port.channel->flushed() &&
         (!awaits_readers_ || port.channel->writable(transport::kMaxMessageBytes));
}

RINGFOLD_HOT bool Executor::flushed() const {
  if (!needs_flush_) return true;
  bool all = true;
  for (const Port& port : task_.program->outlets) all &= is_flushed(port);
  return all;
}

void Executor::prepare(const Task& task) {
  task_ = task;
  const Program& program = *task.program;
  element_shift_ = std::countr_zero(task.element_bytes);
  straight_ = program.plain && program.slices == 1 && task.scale == nullptr &&
              !task.signature.counts_by_pair();
  awaits_readers_ = task.timed && program.only_sends && program.mapped;
  // What went into a mapped link's own memory has arrived.
  needs_flush_ = !program.mapped || task.lends_input || task.lends_output || awaits_readers_;
  refills_ = task.prefetches && task.scale == nullptr && !task.lends_input &&
             !task.signature.counts_by_pair();
  grow(scratch_, program.scratch_bytes);
  if (task.scale != nullptr) grow(scaled_, program.scratch_stride);
  bases_[static_cast<int>(Place::scratch)] = scratch_.data();
  borrowed_ = false;
  // A rank that only sends has no arrival.
  if (task.timed) first_arrival_ = Clock::now();
}

Progress Executor::start(const Call& call, std::uint64_t ticket, unsigned patience) {
  task_.signature.set_ticket(ticket);
  // No plan writes the input.
  bases_[static_cast<int>(Place::input)] = const_cast<std::byte*>(call.input);
  bases_[static_cast<int>(Place::output)] = call.output;
  in_place_ = call.in_place;
  sent_bytes_ = 0;
  Program& program = *task_.program;
  if (straight_) [[likely]] {
    Program::Lane& lane = program.lanes.front();
    const std::byte** operands = lane.operands.data();
    for (const Step& step : lane.steps) {
      const Program::Piece& piece = step.pieces.front();
      const Slice whole{base(step.source) + piece.source_offset,
                        base(step.destination) + piece.destination_offset, piece.bytes};
      if (try_step(step, whole, operands, patience)) continue;
      lane.step = &step;
      lane.slice = lane.refilled_until = 0;
      lanes_running_ = 1;
      return Progress::moved;
    }
    return flushed() ? Progress::finished : Progress::moved;
  }
  factor_ = call.factor;
  for (Program::Lane& lane : program.lanes) {
    lane.step = lane.steps.data();
    lane.slice = lane.refilled_until = 0;
  }
  lanes_running_ = program.lanes.size();
  return Progress::moved;
}

[[gnu::noinline]] Progress Executor::advance() {
  bool moved = false;
  for (Program::Lane& lane : task_.program->lanes) {
    if (spoiled_by_ != Error::kNoRank) return Progress::blocked;
    moved |= advance_lane(lane);
  }
  if (lanes_running_ == 0 && flushed()) return Progress::finished;
  return moved ? Progress::moved : Progress::blocked;
}

RINGFOLD_HOT Executor::Slice Executor::slice_of(const Step& step, const Program::Piece& piece,
                                                std::size_t slice) const {
  const Program& program = *task_.program;
  const std::size_t done = std::min(slice * program.slice_bytes, piece.bytes);
  const auto at = [&](Place place, std::size_t offset) -> std::byte* {
    if (place == Place::peer) return nullptr;
    return base(place) + offset +
           (place == Place::scratch ? slice % kBurst * program.scratch_stride : done);
  };
  return {at(step.source, piece.source_offset), at(step.destination, piece.destination_offset),
          std::min(program.slice_bytes, piece.bytes - done)};
}

std::size_t Executor::message_bytes(const Program::Lane& lane) const {
  std::size_t bytes = 0;
  for (const Program::Piece& piece : lane.step->pieces) {
    bytes += slice_of(*lane.step, piece, lane.slice).bytes;
  }
  return bytes;
}

bool Executor::advance_lane(Program::Lane& lane) {
  int taken = 0;
  for (; lane.step != nullptr && taken < kTurn; ++taken) {
    const Step& step = *lane.step;
    const Program::Piece& piece = step.pieces.front();
    const std::size_t bytes = message_bytes(lane);
    if (task_.signature.counts_by_pair())
      task_.signature.set_count(piece.bytes / task_.element_bytes);
    // The first slice goes even if it is empty, because it carries the signature.
    const bool is_due = (bytes != 0 || lane.slice == 0) &&
                        (&step != lane.steps.data() || lane.slice >= lane.refilled_until);
    if (is_due && may_refill(lane, bytes)) {
      if (!try_step_and_refill(lane)) break;
    } else if (is_due) {
      const bool by_pieces =
          step.pieces.size() > 1 || (task_.scale != nullptr && step.source == Place::input);
      const bool done =
          by_pieces ? try_step_by_pieces(lane, bytes)
                    : try_step(step, slice_of(step, piece, lane.slice), lane.operands.data(), 0);
      if (!done) break;
    }
    move_on(lane);
  }
  return taken != 0;
}

void Executor::move_on(Program::Lane& lane) {
  const std::size_t next = lane.slice + 1;
  const bool more = next < task_.program->slices;
  if (more && next % kBurst != 0) {
    lane.slice = next;
  } else if (lane.step != &lane.steps.back()) {
    ++lane.step;
    lane.slice -= lane.slice % kBurst;
  } else if (more) {
    lane.step = lane.steps.data();
    lane.slice = next;
  } else {
    lane.step = nullptr;
    --lanes_running_;
  }
}

std::vector<int> Executor::awaited_peers() {
  if (spoiled_by_ != Error::kNoRank) return {spoiled_by_};
  std::vector<int> peers;
  for (const Program::Lane& lane : task_.program->lanes) {
    if (lane.step == nullptr) continue;
    const std::size_t before = peers.size();
    for (const Program::Receive& awaited : lane.step->receives) {
      if (lane.operands[awaited.operand] == nullptr) peers.push_back(awaited.port.peer);
    }
    if (peers.size() != before) continue;
    for (const Port& port : lane.step->sends) {
      if (!port.channel->writable(message_bytes(lane))) peers.push_back(port.peer);
    }
  }
  for (const Port& port : task_.program->outlets) {
    if (lanes_running_ == 0 && !is_flushed(port)) peers.push_back(port.peer);
  }
  return peers;
}

}  // namespace ringfold::detail
