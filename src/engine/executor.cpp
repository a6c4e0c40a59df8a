#include "engine/executor.hpp"

#include <algorithm>
#include <cstring>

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

void Executor::start(Program& program) {
  program_ = &program;
  element_shift_ = std::countr_zero(size_of(task_.signature.type()));
  sent_bytes_ = 0;

  // Block b starts at floor(count * b / blocks). That spreads the longer blocks evenly, which keeps
  // a ring within the bound when the count does not divide.
  const std::size_t count = task_.signature.count();
  const std::size_t blocks = program.bounds.size() - 1;
  std::size_t longest = count;
  if (blocks > 1) {
    const std::size_t whole = count / blocks;
    const std::size_t rest = count % blocks;
    for (std::size_t block = 1, element = 0, carry = 0; block < blocks; ++block) {
      carry += rest;
      element += whole + (carry >= blocks ? 1 : 0);
      if (carry >= blocks) carry -= blocks;
      program.bounds[block] = element << element_shift_;
    }
    longest = whole + (rest != 0 ? 1 : 0);
  }
  program.bounds[blocks] = count << element_shift_;
  const std::size_t last_byte = std::max<std::size_t>(longest << element_shift_, 1) - 1;
  slices_ = (last_byte >> std::countr_zero(program.slice_bytes)) + 1;

  lanes_running_ = program.lanes.size();
  for (Program::Lane& lane : program.lanes) {
    lane.step = lane.steps.data();
    lane.slice = 0;
  }
}

Progress Executor::advance() {
  bool moved = false;
  for (Program::Lane& lane : program_->lanes) moved |= advance_lane(lane);
  const Progress unfinished = moved ? Progress::moved : Progress::blocked;
  if (lanes_running_ != 0) return unfinished;
  bool flushed = true;
  for (const Port& port : program_->outlets) flushed &= port.channel->flushed();
  return flushed ? Progress::finished : unfinished;
}

inline Executor::Slice Executor::slice_of(const Program::Lane& lane) const {
  const std::size_t* bounds = &program_->bounds[lane.step->block];
  const std::size_t offset = std::min(bounds[0] + lane.slice * program_->slice_bytes, bounds[1]);
  return {offset, std::min(program_->slice_bytes, bounds[1] - offset)};
}

inline bool Executor::advance_lane(Program::Lane& lane) {
  int taken = 0;
  for (; lane.step != nullptr && taken < kTurn; ++taken) {
    const Slice slice = slice_of(lane);
    // The first slice goes even if it is empty, because it carries the signature.
    if (slice.bytes != 0 || lane.slice == 0) {
      if (!gather(lane, slice)) break;
      const auto& sends = lane.step->sends;
      for (const Port& port : sends) {
        if (!port.channel->writable(slice.bytes)) return taken != 0;
      }
      produce(lane, slice);
    }
    move_on(lane);
  }
  return taken != 0;
}

inline void Executor::move_on(Program::Lane& lane) {
  const std::size_t next = lane.slice + 1;
  if (next % kBurst != 0 && next < slices_) {
    lane.slice = next;
  } else if (lane.step != &lane.steps.back()) {
    ++lane.step;
    lane.slice -= lane.slice % kBurst;
  } else if (next < slices_) {
    lane.step = lane.steps.data();
    lane.slice = next;
  } else {
    lane.step = nullptr;
    --lanes_running_;
  }
}

// Takes in whatever has come, even if the step must still wait for more.
inline bool Executor::gather(Program::Lane& lane, Slice slice) {
  const Program::Step& step = *lane.step;
  const std::byte** operand = lane.operands.data();
  bool complete = true;
  for (const Program::Source& source : step.sources) {
    if (source.place != Place::peer) {
      *operand = (source.place == Place::input ? task_.input : task_.output) + slice.offset;
    } else if (*operand == nullptr) {
      const bool lands = step.writes_output && step.sources.size() == 1;
      *operand = receive(source.port, slice.bytes, lands ? task_.output + slice.offset : nullptr);
      complete &= *operand != nullptr;
    }
    ++operand;
  }
  return complete;
}

inline const std::byte* Executor::receive(const Port& port, std::size_t bytes, std::byte* landing) {
  const transport::Message* message = port.channel->poll();
  if (message == nullptr) return nullptr;
  if (!task_.signature.matches(message->envelope) || message->bytes != bytes) [[unlikely]] {
    fail_mismatch(port.peer, Signature(message->envelope), world_rank_, task_.signature, group_);
  }
  if (task_.timed) [[unlikely]] {
    task_.timed = false;
    first_arrival_ = Clock::now();
  }
  if (message->data != nullptr) return message->data;
  return bytes == 0 ? &kNothing : port.channel->fetch(landing);
}

inline void Executor::produce(Program::Lane& lane, Slice slice) {
  const Program::Step& step = *lane.step;
  const std::byte** operands = lane.operands.data();
  std::byte* const local = step.writes_output ? task_.output + slice.offset : nullptr;

  const bool reduces = step.sources.size() > 1;
  const std::byte* payload = local != nullptr ? local : operands[0];
  bool lent = false;
  std::byte* staged = nullptr;
  if (!step.sends.empty()) {
    const Port& first = step.sends.front();
    lent = step.lendable && (task_.single_copy || !first.mapped);
    // A result is written where it is sent from, and several destinations share one copy.
    if (reduces || step.sends.size() > 1) {
      staged = first.channel->reserve(slice.bytes, lent ? payload : nullptr);
    }
  }

  if (!reduces) {
    copy(local, operands[0], slice.bytes);
    copy(staged, operands[0], slice.bytes);
  } else if (slice.bytes != 0) {
    task_.kernel({.sources = operands,
                  .source_count = step.sources.size(),
                  .destination = local != nullptr ? local : staged,
                  .second_destination = local != nullptr ? staged : nullptr,
                  .count = slice.bytes >> element_shift_,
                  .divisor = step.completes ? static_cast<std::size_t>(ranks_) : 1});
  }

  if (staged != nullptr) {
    payload = staged;
    lent = false;
  }
  // The channel that reserved the memory goes last.
  for (auto port = step.sends.rbegin(); port != step.sends.rend(); ++port) {
    port->channel->send(task_.signature.envelope(), payload, slice.bytes, lent);
    sent_bytes_ += slice.bytes;
  }
  for (const Program::Source& source : step.sources) {
    if (source.place == Place::peer) source.port.channel->release();
    *operands++ = nullptr;
  }
}

std::vector<int> Executor::awaited_peers() {
  std::vector<int> peers;
  for (const Program::Lane& lane : program_->lanes) {
    if (lane.step == nullptr) continue;
    const std::size_t before = peers.size();
    for (std::size_t i = 0; i < lane.step->sources.size(); ++i) {
      const Program::Source& source = lane.step->sources[i];
      if (source.place == Place::peer && lane.operands[i] == nullptr) {
        peers.push_back(source.port.peer);
      }
    }
    if (peers.size() != before) continue;
    for (const Port& port : lane.step->sends) {
      if (!port.channel->writable(slice_of(lane).bytes)) peers.push_back(port.peer);
    }
  }
  for (const Port& port : program_->outlets) {
    if (lanes_running_ == 0 && !port.channel->flushed()) peers.push_back(port.peer);
  }
  return peers;
}

}  // namespace ringfold::detail
