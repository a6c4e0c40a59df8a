#include "engine/program.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace ringfold::detail {
namespace {

Program::Step bind(const Step& planned, const std::function<Port(int rank)>& open) {
  Program::Step step{.source_count = planned.sources.size(),
                     .local_operand = planned.sources.size(),
                     .completes = planned.completes,
                     .lendable = planned.lendable,
                     .block = planned.block};
  for (std::size_t i = 0; i < planned.sources.size(); ++i) {
    const Operand& source = planned.sources[i];
    if (source.place == Place::peer) {
      step.receives.push_back({open(source.index), i});
    } else {
      step.local_operand = i;
      step.local_source = source.place;
    }
  }
  for (const Operand& destination : planned.destinations) {
    if (destination.place == Place::peer) {
      step.sends.push_back(open(destination.index));
    } else {
      step.writes_output = true;
    }
  }
  step.only_sends = step.receives.empty() && step.sends.size() == 1 && !step.writes_output;
  return step;
}

}  // namespace

Program::Program(const Plan& plan, std::size_t slice_size,
                 const std::function<Port(int rank, int channel)>& open)
    : slice_bytes(slice_size), bounds_(plan.blocks + 1) {
  std::set<transport::Channel*> sent_on;
  for (const detail::Lane& planned_lane : plan.lanes) {
    Lane& lane = lanes.emplace_back();
    for (const detail::Step& planned : planned_lane.steps) {
      const Step& step = lane.steps.emplace_back(
          bind(planned, [&](int rank) { return open(rank, planned_lane.channel); }));
      for (const Port& port : step.sends) {
        if (sent_on.insert(port.channel).second) outlets.push_back(port);
 mapped &= port.mapped;
      }
      lane.operands.resize(std::max(lane.operands.size(), step.source_count + 1));
    }
  }
}

void Program::lay_out(std::size_t count, std::size_t element_bytes) {
  // Block b starts at floor(count * b / blocks). That spreads the longer blocks evenly, which keeps
  // a ring within the bound when the count does not divide.
  const std::size_t blocks = bounds_.size() - 1;
  const std::size_t whole = count / blocks;
  const std::size_t rest = count % blocks;
  for (std::size_t block = 0, carry = 0; block < blocks; ++block) {
    carry += rest;
    const bool longer = carry >= blocks;
    if (longer) carry -= blocks;
    bounds_[block + 1] = bounds_[block] + whole + (longer ? 1 : 0);
  }
  std::size_t longest = 1;
  for (Lane& lane : lanes) {
    for (Step& step : lane.steps) {
      step.offset = bounds_[step.block] * element_bytes;
      step.bytes = bounds_[step.block + 1] * element_bytes - step.offset;
      longest = std::max(longest, step.bytes);
    }
  }
  slices = ((longest - 1) >> std::countr_zero(slice_bytes)) + 1;
}

}  // namespace ringfold::detail
