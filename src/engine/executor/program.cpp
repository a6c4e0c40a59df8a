#include "engine/executor/program.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "engine/executor/call.hpp"

namespace ringfold::detail {
namespace {

Program::Step bind(const Step& planned, const std::function<Port(int rank)>& open) {
  Program::Step step{.source_count = planned.sources.size(),
                     .local_operand = planned.sources.size(),
                     .completes = planned.completes,
                     .lending = planned.lending};
  for (const int block : planned.blocks) step.pieces.push_back({.block = block});
  for (std::size_t i = 0; i < planned.sources.size(); ++i) {
    const Operand& source = planned.sources[i];
    if (source.place == Place::peer) {
      step.receives.push_back({open(source.index), i});
    } else {
      step.local_operand = i;
      step.source = source.place;
    }
  }
  for (const Operand& destination : planned.destinations) {
    if (destination.place == Place::peer) {
      step.sends.push_back(open(destination.index));
    } else {
      step.destination = destination.place;
    }
  }
  step.only_sends =
      step.receives.empty() && step.sends.size() == 1 && step.destination == Place::peer;
  return step;
}

bool can_refill(const Program::Step& first, const Program::Step& last) {
  return first.only_sends && first.source == Place::input && first.pieces.size() == 1 &&
         first.sends.front().mapped && last.sends.empty() && !last.receives.empty() &&
         last.pieces.size() == 1;
}

}  // namespace

Program::Program(Collective collective, const Plan& plan, std::size_t slice_size,
                 const std::function<Port(int rank, int channel)>& open)
    : plain(plan.lanes.size() == 1),
      slice_bytes(slice_size),
      collective_(collective),
      starts_(plan.starts),
      bounds_(plan.blocks + 1),
      output_bounds_(collective == Collective::all_to_all ? plan.blocks + 1 : 0) {
  std::set<transport::Channel*> sent_on;
  for (const detail::Lane& planned_lane : plan.lanes) {
    Lane& lane = lanes.emplace_back();
    std::map<int, int> slots;
    for (const detail::Step& planned : planned_lane.steps) {
      Step& step = lane.steps.emplace_back(
          bind(planned, [&](int rank) { return open(rank, planned_lane.channel); }));
      for (const Port& port : step.sends) {
        if (sent_on.insert(port.channel).second) outlets.push_back(port);
        mapped &= port.mapped;
      }
      only_sends &= step.receives.empty();
      plain &= step.pieces.size() == 1;
      lane.operands.resize(std::max(lane.operands.size(), step.source_count + 1));
      if (step.source != Place::scratch && step.destination != Place::scratch) continue;
      for (Piece& piece : step.pieces) {
        const auto [slot, is_new] = slots.try_emplace(piece.block, scratch_slots_);
        piece.scratch_slot = slot->second;
        scratch_slots_ += is_new ? 1 : 0;
      }
    }
    lane.can_refill = !lane.steps.empty() && can_refill(lane.steps.front(), lane.steps.back());
  }
}

// Rounding every start down spreads the longer blocks evenly, which keeps a ring within the bound
// when the count does not divide.
void Program::cut(std::size_t count) {
  __extension__ using Wide = unsigned __int128;
  const std::size_t blocks = bounds_.size() - 1;
  for (std::size_t block = 1; block < blocks; ++block) {
    const Fraction start = starts_.empty() ? Fraction{block, blocks} : starts_[block];
    bounds_[block] = static_cast<std::size_t>(Wide{count} * start.numerator / start.denominator);
  }
  bounds_[blocks] = count;
}

void Program::line_up(Bounds& bounds, const std::size_t* counts, std::size_t each) {
  for (std::size_t block = 0; block + 1 < bounds.size(); ++block) {
    bounds[block + 1] = bounds[block] + (counts != nullptr ? counts[block] : each);
  }
}

void Program::lay_out(const Call& call) {
  if (has_block_per_rank(collective_)) {
    line_up(bounds_, input_is_share(collective_) ? call.output_counts : call.input_counts,
            call.count);
    line_up(output_bounds_, call.output_counts, call.count);
  } else {
    cut(call.count);
  }
  const Bounds& output_bounds = output_bounds_.empty() ? bounds_ : output_bounds_;

  std::size_t longest = 1;
  for (std::size_t block = 0; block + 1 < bounds_.size(); ++block) {
    longest = std::max({longest, bounds_[block + 1] - bounds_[block],
                        output_bounds[block + 1] - output_bounds[block]});
  }
  longest *= call.element_bytes;
  slices = ((longest - 1) >> std::countr_zero(slice_bytes)) + 1;
  scratch_stride = std::min(slice_bytes, std::bit_ceil(longest));
  scratch_bytes = scratch_slots_ * kBurst * scratch_stride;

  const auto offset_in = [&](Place place, const Piece& piece) -> std::size_t {
    if (place == Place::scratch) return piece.scratch_slot * kBurst * scratch_stride;
    if (place == Place::input && !input_is_share(collective_)) {
      return bounds_[piece.block] * call.element_bytes;
    }
    if (place == Place::output && !output_is_share(collective_)) {
      return output_bounds[piece.block] * call.element_bytes;
    }
    return 0;
  };
  for (Lane& lane : lanes) {
    for (Step& step : lane.steps) {
      const Bounds& sizes = step.source == Place::input ? bounds_ : output_bounds;
      for (Piece& piece : step.pieces) {
        piece.source_offset = offset_in(step.source, piece);
        piece.destination_offset = offset_in(step.destination, piece);
        piece.bytes = (sizes[piece.block + 1] - sizes[piece.block]) * call.element_bytes;
      }
    }
  }
}

}  // namespace ringfold::detail
