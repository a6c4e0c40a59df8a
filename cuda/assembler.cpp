#include "cuda/assembler.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <map>
#include <numeric>

#include "base/errors.hpp"

namespace ringfold::detail::device {
namespace {

// Less than this does not keep a block's threads busy for one load each.
constexpr std::uint64_t kLeastSlice = 4 << 10;
// A slice of this size outweighs its fence, or its handling by the proxy.
constexpr std::uint64_t kAmpleSlice = 32 << 10;
// A block takes this many slices before they grow beyond that, so that relays overlap.
constexpr std::uint64_t kPipelinedTurns = 4;

Slicing slices_of(std::uint64_t slice_bytes, std::uint64_t bytes) {
  const auto shift = static_cast<std::uint32_t>(std::countr_zero(slice_bytes));
  return {shift, bytes == 0 ? 1 : ((bytes - 1) >> shift) + 1};
}

// Returns their offset in bytes from `first_word`.
template <typename Item>
std::uint32_t append(std::vector<std::uint64_t>& words, std::size_t first_word,
                     const std::vector<Item>& items) {
  const std::size_t at = words.size();
  words.resize(at + (items.size() * sizeof(Item) + 7) / 8);
  if (!items.empty()) std::memcpy(&words[at], items.data(), items.size() * sizeof(Item));
  return static_cast<std::uint32_t>((at - first_word) * 8);
}

std::vector<Fraction> starts_of(const Plan& plan) {
  const auto blocks = static_cast<std::uint64_t>(plan.blocks);
  std::vector<Fraction> starts{{0, 1}};
  for (std::uint64_t block = 1; block < blocks; ++block) {
    const Fraction start = plan.starts.empty() ? Fraction{block, blocks} : plan.starts[block];
    const std::uint64_t common = std::gcd(start.numerator, start.denominator);
    starts.push_back({start.numerator / common, start.denominator / common});
    if (starts.back().denominator > std::numeric_limits<std::uint32_t>::max()) {
      fail(ErrorCode::unsupported, "a plan cuts its buffer too finely for a device");
    }
  }
  starts.push_back({1, 1});
  return starts;
}

// Appends the step's ports, and leaves its pieces to the caller.
StepCode bind(const Step& step, int channel, const PortIndex& index,
              std::vector<std::uint16_t>& ports) {
  StepCode code{.first_port = static_cast<std::uint32_t>(ports.size()),
                .local_operand = static_cast<std::uint16_t>(step.sources.size()),
                .pieces = static_cast<std::uint16_t>(step.blocks.size()),
                .source = Place::peer,
                .destination = Place::peer,
                .completes = step.completes};
  for (const Operand& source : step.sources) {
    if (source.place == Place::peer) {
      ports.push_back(index.of(source.index, channel));
      ++code.receives;
    } else {
      code.local_operand = code.receives;
      code.source = source.place;
    }
  }
  for (const Operand& destination : step.destinations) {
    if (destination.place == Place::peer) {
      ports.push_back(index.of(destination.index, channel));
      ++code.sends;
    } else {
      code.destination = destination.place;
    }
  }
  return code;
}

}  // namespace

PortIndex::PortIndex(int ranks, std::span<const Wire> wires)
    : ports_(static_cast<std::size_t>(ranks) * kChannels, -1) {
  int port = 0;
  for (const Wire& wire : wires) ports_.at(wire.peer * kChannels + wire.channel) = port++;
}

std::uint16_t PortIndex::of(int peer, int channel) const {
  const int port = ports_.at(peer * kChannels + channel);
  if (port < 0) {
    fail(ErrorCode::invalid_argument, "the device has no wire to rank {} on channel {}", peer,
         channel);
  }
  return static_cast<std::uint16_t>(port);
}

std::uint32_t largest_slice(const Geometry& geometry, int run) {
  return std::bit_floor(geometry.slot_bytes / static_cast<std::uint32_t>(run));
}

Slicing spread(const Geometry& geometry, int run, std::uint64_t bytes) {
  const std::uint64_t largest = largest_slice(geometry, run);
  const std::uint64_t share = std::bit_ceil((bytes + geometry.blocks - 1) / geometry.blocks);
  const std::uint64_t least = geometry.small_bytes != 0 ? kLeastSlice : kAmpleSlice;
  const std::uint64_t wanted =
      std::max(std::clamp(share, least, kAmpleSlice), share / kPipelinedTurns);
  return slices_of(std::min(wanted, largest), bytes);
}

Slicing fixed_slicing(const Geometry& geometry, int run, std::uint64_t bytes) {
  return slices_of(std::min<std::uint64_t>(2 * kAmpleSlice, largest_slice(geometry, run)), bytes);
}

AssembledRoutine assemble(const Routine& routine, const PortIndex& ports,
                          std::vector<std::uint64_t>& words) {
  const Plan& plan = routine.plan;
  AssembledRoutine result{.collective = routine.collective,
                          .code = {.lanes = static_cast<std::uint32_t>(plan.lanes.size()),
                                   .blocks = static_cast<std::uint32_t>(plan.blocks)},
                          .first_word = words.size(),
                          .longest_run = plan.longest_run};
  std::vector<LaneCode> lanes;
  std::vector<StepCode> steps;
  std::vector<PieceCode> pieces;
  std::vector<std::uint16_t> step_ports;
  for (const Lane& lane : plan.lanes) {
    const auto first = static_cast<std::uint32_t>(steps.size());
    std::map<int, std::uint32_t> slots;
    for (const Step& step : lane.steps) {
      StepCode& code = steps.emplace_back(bind(step, lane.channel, ports, step_ports));
      code.first_piece = static_cast<std::uint32_t>(pieces.size());
      for (const int block : step.blocks) {
        PieceCode& piece = pieces.emplace_back(PieceCode{static_cast<std::uint32_t>(block), 0});
        if (code.source != Place::scratch && code.destination != Place::scratch) continue;
        const auto [slot, is_new] = slots.try_emplace(block, result.scratch_slots);
        piece.scratch_slot = slot->second;
        result.scratch_slots += is_new ? 1 : 0;
      }
    }
    lanes.push_back({first, static_cast<std::uint32_t>(steps.size())});
  }
  std::vector<Fraction> starts = starts_of(plan);

  append(words, result.first_word, lanes);
  result.code.steps = append(words, result.first_word, steps);
  result.code.pieces = append(words, result.first_word, pieces);
  result.code.ports = append(words, result.first_word, step_ports);
  result.code.starts = append(words, result.first_word, starts);
  result.code.bytes = static_cast<std::uint32_t>((words.size() - result.first_word) * 8);
  if (!plan.starts.empty()) result.starts = std::move(starts);
  return result;
}

BatchAssembler::BatchAssembler(int rank, int ranks, const Geometry& geometry)
    : rank_(rank),
      ranks_(ranks),
      geometry_(geometry),
      lane_starts_(2 * static_cast<std::size_t>(ranks)),
      words_((most_lanes() * sizeof(LaneCode) + kMaxMoves * sizeof(MoveCode)) / 8) {}

// Sends come first, starting with the next rank so that not all push to the same one; then copies;
// then receives, in the order in which those sends arrive.
std::size_t BatchAssembler::lane_of(const Move& move) const {
  const int ahead = (move.peer - rank_ + ranks_) % ranks_;
  if (ahead == 0) return ranks_ - 1;
  return move.to == nullptr ? ahead - 1 : 2 * ranks_ - 1 - ahead;
}

BatchAssembler::Result BatchAssembler::assemble(std::span<const Move> moves,
                                                const PortIndex& ports) {
  if (moves.size() > kMaxMoves) {
    fail(ErrorCode::invalid_argument, "a device takes at most {} transfers at once, not {}",
         kMaxMoves, moves.size());
  }
  // A counting sort, which keeps each lane in order.
  std::fill(lane_starts_.begin(), lane_starts_.end(), 0);
  for (const Move& move : moves) ++lane_starts_[lane_of(move) + 1];
  std::partial_sum(lane_starts_.begin(), lane_starts_.end(), lane_starts_.begin());

  Result result;
  auto* next = reinterpret_cast<std::byte*>(words_.data());
  for (std::size_t lane = 0; lane < most_lanes(); ++lane) {
    const LaneCode code{lane_starts_[lane], lane_starts_[lane + 1]};
    if (code.first == code.end) continue;
    std::memcpy(next, &code, sizeof code);
    next += sizeof code;
    ++result.lanes;
  }
  for (const Move& move : moves) {
    const bool copies = move.peer == rank_;
    const Slicing slicing = spread(geometry_, 1, move.bytes);
    const MoveCode code{.from = move.from,
                        .to = move.to,
                        .bytes = move.bytes,
                        .envelope = {move.envelope[0], move.envelope[1], move.envelope[2]},
                        .port = copies ? std::uint16_t{0} : ports.of(move.peer, kTransferChannel),
                        .slice_shift = static_cast<std::uint8_t>(slicing.shift),
                        .sends = !copies && move.to == nullptr,
                        .receives = !copies && move.to != nullptr};
    std::memcpy(next + lane_starts_[lane_of(move)]++ * sizeof code, &code, sizeof code);
    result.most_slices = std::max(result.most_slices, slicing.slices);
    result.longest_message = std::max<std::uint64_t>(
        result.longest_message, std::min(move.bytes, std::size_t{1} << slicing.shift));
    result.calls += copies ? 2 : 1;
    result.sent_bytes += code.sends ? move.bytes : 0;
  }
  result.words = {words_.data(),
                  (result.lanes * sizeof(LaneCode) + moves.size() * sizeof(MoveCode)) / 8};
  return result;
}

}  // namespace ringfold::detail::device
