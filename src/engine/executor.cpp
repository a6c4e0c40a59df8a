#include "engine/executor.hpp"

#include <algorithm>
#include <cstring>

#include "reduce/float_mode.hpp"

// A small call is little more than these functions, and calling them would double its cost.
#define RINGFOLD_HOT [[gnu::always_inline]] inline

namespace ringfold::detail {
namespace {

// A step handles this many slices before the next step does, so that one is on the wire while the
// other is being reduced.
constexpr std::size_t kBurst = transport::kMinCredit / kPlanDepth;

// Steps that a lane may take before other lanes, other groups and aborts get their turn.
constexpr int kTurn = 16;

// Stands for the data of an empty message, since null means that it has not come.
constexpr std::byte kNothing{};

void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (to != nullptr && to != from) std::memcpy(to, from, bytes);
}

}  // namespace

RINGFOLD_HOT const std::byte* Executor::local_source(const Program::Step& step, Slice slice) const {
  return (step.local_source == Place::input ? input_ : output_) + slice.offset;
}

RINGFOLD_HOT bool Executor::may_lend(const Program::Step& step) const {
  return step.lendable && (task_.single_copy || !step.sends.front().mapped);
}

RINGFOLD_HOT const std::byte* Executor::receive(const Port& port, std::size_t bytes,
                                                std::byte* landing, unsigned patience) {
  const transport::Message* message = nullptr;
  while ((message = port.channel->poll()) == nullptr) {
    if (patience-- == 0) return nullptr;
  }
  if (!task_.signature.matches(message->envelope) || message->bytes != bytes) [[unlikely]] {
    fail_mismatch(port.peer, Signature(message->envelope), world_rank_, task_.signature, group_);
  }
  if (task_.timed) [[unlikely]] {
    task_.timed = false;
    first_arrival_ = Clock::now();
  }
  if (message->data != nullptr) [[likely]] {
    return message->data;
  }
  return bytes == 0 ? &kNothing : port.channel->fetch(landing);
}

RINGFOLD_HOT void Executor::reduce(const Program::Step& step, Slice slice,
                                   const std::byte** operands, std::byte* first,
                                   std::byte* second) const {
  if (step.source_count == 1) {
    copy(first, operands[0], slice.bytes);
    copy(second, operands[0], slice.bytes);
  } else {
    task_.kernel({.sources = operands,
                  .source_count = step.source_count,
                  .destination = first,
                  .second_destination = second,
                  .count = slice.bytes >> task_.element_shift,
                  .divisor = step.completes ? ranks_ : 1});
  }
}

bool Executor::reduce_and_send(const Program::Step& step, Slice slice, const std::byte** operands) {
  for (const Port& port : step.sends) {
    if (!port.channel->writable(slice.bytes)) return false;
  }
  std::byte* const local = step.writes_output ? output_ + slice.offset : nullptr;
  const std::byte* const resting = local != nullptr ? local : operands[0];
  // The result is written where it is sent from, and all destinations share that one copy.
  std::byte* const staged =
      step.sends.front().channel->reserve(slice.bytes, may_lend(step) ? resting : nullptr);
  reduce(step, slice, operands, local != nullptr ? local : staged,
         local != nullptr ? staged : nullptr);
  // The channel that reserved the memory goes last.
  for (auto port = step.sends.rbegin(); port != step.sends.rend(); ++port) {
    port->channel->send(task_.signature.envelope(), staged != nullptr ? staged : resting,
                        slice.bytes, staged == nullptr);
    sent_bytes_ += slice.bytes;
  }
  return true;
}

// Takes in whatever has come, even if the step must still wait for more.
RINGFOLD_HOT bool Executor::try_step(const Program::Step& step, Slice slice,
                                     const std::byte** operands, unsigned patience) {
  if (step.only_sends) {
    transport::Channel& channel = *step.sends.front().channel;
    if (!channel.writable(slice.bytes)) return false;
    channel.send(task_.signature.envelope(), local_source(step, slice), slice.bytes,
                 may_lend(step));
    sent_bytes_ += slice.bytes;
    return true;
  }

  // Reading the mode is slow, so it is done while the messages are still on their way.
  const DefaultFloatMode float_mode;
  std::byte* const local = step.writes_output ? output_ + slice.offset : nullptr;
  bool complete = true;
  for (const Program::Receive& awaited : step.receives) {
    const std::byte*& operand = operands[awaited.operand];
    if (operand != nullptr) continue;
    operand =
        receive(awaited.port, slice.bytes, step.source_count == 1 ? local : nullptr, patience);
    if (operand == nullptr) [[unlikely]] {
      complete = false;
      patience = 0;
    }
  }
  if (!complete) return false;

  operands[step.local_operand] = local_source(step, slice);
  if (step.sends.empty()) {
    reduce(step, slice, operands, local, nullptr);
  } else {
    complete = reduce_and_send(step, slice, operands);
  }
  operands[step.local_operand] = nullptr;
  if (!complete) return false;
  for (const Program::Receive& used : step.receives) {
    operands[used.operand] = nullptr;
    used.port.channel->release();
  }
  return true;
}

RINGFOLD_HOT bool Executor::flushed() const {
  // What went into a mapped link's own memory has arrived.
  if (task_.program->mapped && !task_.single_copy) return true;
  bool all = true;
  for (const Port& port : task_.program->outlets) all &= port.channel->flushed();
  return all;
}

Progress Executor::start(const std::byte* input, std::byte* output, unsigned patience) {
  input_ = input;
  output_ = output;
  sent_bytes_ = 0;
  Program& program = *task_.program;
  Program::Lane& first = program.lanes.front();
  if (program.slices == 1 && &first == &program.lanes.back()) [[likely]] {
    const std::byte** operands = first.operands.data();
    for (const Program::Step& step : first.steps) {
      if (try_step(step, {step.offset, step.bytes}, operands, patience)) continue;
      first.step = &step;
      first.slice = 0;
      lanes_running_ = 1;
      return Progress::moved;
    }
    return flushed() ? Progress::finished : Progress::moved;
  }
  for (Program::Lane& lane : program.lanes) {
    lane.step = lane.steps.data();
    lane.slice = 0;
  }
  lanes_running_ = program.lanes.size();
  return Progress::moved;
}

Progress Executor::advance() {
  bool moved = false;
  for (Program::Lane& lane : task_.program->lanes) moved |= advance_lane(lane);
  if (lanes_running_ == 0 && flushed()) return Progress::finished;
  return moved ? Progress::moved : Progress::blocked;
}

Executor::Slice Executor::slice_of(const Program::Lane& lane) const {
  const std::size_t slice_bytes = task_.program->slice_bytes;
  const std::size_t done = std::min(lane.slice * slice_bytes, lane.step->bytes);
  return {lane.step->offset + done, std::min(slice_bytes, lane.step->bytes - done)};
}

bool Executor::advance_lane(Program::Lane& lane) {
  int taken = 0;
  for (; lane.step != nullptr && taken < kTurn; ++taken) {
    const Slice slice = slice_of(lane);
    // The first slice goes even if it is empty, because it carries the signature.
    const bool needed = slice.bytes != 0 || lane.slice == 0;
    if (needed && !try_step(*lane.step, slice, lane.operands.data(), 0)) break;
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
  std::vector<int> peers;
  for (const Program::Lane& lane : task_.program->lanes) {
    if (lane.step == nullptr) continue;
    const std::size_t before = peers.size();
    for (const Program::Receive& awaited : lane.step->receives) {
      if (lane.operands[awaited.operand] == nullptr) peers.push_back(awaited.port.peer);
    }
    if (peers.size() != before) continue;
    for (const Port& port : lane.step->sends) {
      if (!port.channel->writable(slice_of(lane).bytes)) peers.push_back(port.peer);
    }
  }
  for (const Port& port : task_.program->outlets) {
    if (lanes_running_ == 0 && !port.channel->flushed()) peers.push_back(port.peer);
  }
  return peers;
}

}  // namespace ringfold::detail
