#include "plan/plan_builder.hpp"

#include <algorithm>
#include <string>

#include "ringfold/error.hpp"

namespace ringfold::detail {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw Error(ErrorCode::internal, std::string("a plan breaks a rule: ") + rule);
}

bool is_local(const Operand& operand) { return operand.place != Place::peer; }

bool writes_locally(const Step& step) {
  return std::any_of(step.destinations.begin(), step.destinations.end(), is_local);
}

// Where two halves of an algorithm meet, one step often sends what the step before has just
// written. Fused, they pass over the data once.
bool only_sends_on(const Step& step, const Step& before) {
  return step.sources.size() == 1 && is_local(step.sources[0]) && !writes_locally(step) &&
         before.destinations == step.sources;
}

// A peer may read a lent block at any time until it has received it. A pure receive cannot
// overwrite the block too early, since what arrives was computed from what was lent. A reduction
// can: it may be ready while other peers are still reading.
void mark_lendable(Plan& plan) {
  std::vector<int> reductions_into(plan.blocks);
  const auto overwrites = [](const Step& step) {
    return step.sources.size() > 1 && writes_locally(step);
  };
  for (const Lane& lane : plan.lanes) {
    for (const Step& step : lane.steps) reductions_into[step.block] += overwrites(step) ? 1 : 0;
  }
  for (Lane& lane : plan.lanes) {
    std::vector<int> to_come = reductions_into;
    for (Step& step : lane.steps) {
      to_come[step.block] -= overwrites(step) ? 1 : 0;
      const bool rests =
          writes_locally(step) || (step.sources.size() == 1 && is_local(step.sources[0]));
      step.lendable = rests && to_come[step.block] == 0;
    }
  }
}

}  // namespace

void PlanBuilder::start_lane(int channel) {
  require(channel >= 0 && channel < kMaxChannels, "a channel is out of range");
  plan_.lanes.push_back({.channel = channel});
}

void PlanBuilder::step(std::vector<Operand> sources, std::vector<Operand> destinations) {
  require(!sources.empty() && !destinations.empty(), "a step needs a source and a destination");

  Step made{.sources = std::move(sources), .destinations = std::move(destinations), .block = -1};
  for (const std::vector<Operand>* side : {&made.sources, &made.destinations}) {
    require(std::count_if(side->begin(), side->end(), is_local) <= 1,
            "a step has at most one local source and one local destination");
    for (const Operand& operand : *side) {
      if (!is_local(operand)) continue;
      require(made.block < 0 || made.block == operand.index, "a step names one block");
      require(side == &made.sources || operand.place != Place::input, "the input is read-only");
      made.block = operand.index;
    }
  }
  require(made.block >= 0 && made.block < plan_.blocks, "a step names a block of the plan");
  made.completes = made.sources.size() > 1 && writes_locally(made);
  std::vector<Step>& steps = plan_.lanes.back().steps;
  if (!steps.empty() && only_sends_on(made, steps.back())) {
    std::vector<Operand>& fused = steps.back().destinations;
    fused.insert(fused.end(), made.destinations.begin(), made.destinations.end());
  } else {
    steps.push_back(std::move(made));
  }
}

Plan PlanBuilder::finish() && {
  std::erase_if(plan_.lanes, [](const Lane& lane) { return lane.steps.empty(); });
  mark_lendable(plan_);
  return std::move(plan_);
}

}  // namespace ringfold::detail
