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

const Operand* local_in(const std::vector<Operand>& operands) {
  const auto found = std::find_if(operands.begin(), operands.end(), is_local);
  return found != operands.end() ? &*found : nullptr;
}

bool writes_output(const Step& step) {
  const Operand* local = local_in(step.destinations);
  return local != nullptr && local->place == Place::output;
}

// Where two halves of an algorithm meet, one step often sends what the step before has just
// written. Fused, they pass over the data once.
bool only_sends_on(const Step& step, const Step& before) {
  return step.sources.size() == 1 && is_local(step.sources[0]) &&
         local_in(step.destinations) == nullptr && before.destinations == step.sources;
}

// A reduction may overwrite a block while peers are still reading it. A pure receive cannot, since
// what arrives was computed from what was lent; only in an all-to-all is it something else.
bool may_overwrite_early(const Step& step, Collective collective) {
  return writes_output(step) && (step.sources.size() > 1 || collective == Collective::all_to_all);
}

void mark_lending(Plan& plan, Collective collective) {
  const auto count = [&](std::vector<int>& by_block, const Step& step, int change) {
    if (!may_overwrite_early(step, collective)) return;
    for (const int block : step.blocks) by_block[block] += change;
  };
  std::vector<int> overwrites(plan.blocks);
  for (const Lane& lane : plan.lanes) {
    for (const Step& step : lane.steps) count(overwrites, step, 1);
  }
  for (Lane& lane : plan.lanes) {
    std::vector<int> to_come = overwrites;
    for (Step& step : lane.steps) {
      count(to_come, step, -1);
      const Operand* resting = local_in(step.destinations);
      if (resting == nullptr && step.sources.size() == 1) resting = local_in(step.sources);
      // The slices of a run do not lie side by side, and scratch is soon used again.
      if (resting == nullptr || step.blocks.size() > 1 || resting->place == Place::scratch)
        continue;
      if (to_come[step.blocks[0]] == 0) {
        step.lending = Lending::always;
      } else if (resting->place == Place::input) {
        step.lending = Lending::out_of_place;
      }
    }
  }
}

}  // namespace

std::vector<Fraction> subdivide(const std::vector<Fraction>& cuts, int parts) {
  std::vector<Fraction> starts;
  for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
    const auto [low, high] = std::pair(cuts[i], cuts[i + 1]);
    for (int part = 0; part < parts; ++part) {
      starts.push_back({low.numerator * high.denominator * (parts - part) +
                            high.numerator * low.denominator * part,
                        low.denominator * high.denominator * parts});
    }
  }
  return starts;
}

PlanBuilder::PlanBuilder(Collective collective, int ranks) : collective_(collective) {
  if (has_block_per_rank(collective)) plan_.blocks = ranks;
  plan_.lanes.emplace_back();
}

void PlanBuilder::cut_into(int blocks) {
  if (!nestings_.empty()) return;
  require(!has_block_per_rank(collective_), "this collective's blocks are given");
  plan_.blocks = blocks;
}

void PlanBuilder::cut_at(std::vector<Fraction> starts) {
  cut_into(static_cast<int>(starts.size()));
  if (nestings_.empty()) plan_.starts = std::move(starts);
}

void PlanBuilder::allow_runs(int longest) {
  plan_.longest_run = std::max(plan_.longest_run, longest);
}

void PlanBuilder::start_lane(int channel) {
  require(channel >= 0 && channel < kMaxChannels, "a channel is out of range");
  plan_.lanes.push_back({.channel = channel});
}

void PlanBuilder::nest(Nesting nesting, Build build, const RankView& inner) {
  nestings_.push_back(std::move(nesting));
  build(*this, inner);
  nestings_.pop_back();
}

void PlanBuilder::reduce_scatter_then_all_gather(Build reduce_scatter, Build all_gather,
                                                 const RankView& me) {
  cut_into(me.size());
  reduce_scatter(*this, me);
  nest({.continues = true}, all_gather, me);
}

Operand PlanBuilder::outermost(Operand operand) const {
  for (auto nesting = nestings_.rbegin(); nesting != nestings_.rend(); ++nesting) {
    if (!is_local(operand)) {
      if (!nesting->ranks.empty()) operand.index = nesting->ranks.at(operand.index);
      continue;
    }
    if (nesting->continues && operand.place == Place::input) operand.place = Place::output;
    if (nesting->blocks.empty()) continue;
    const std::vector<int>& blocks = nesting->blocks;
    const int inner_blocks = static_cast<int>(blocks.size()) - 1;
    const int end = operand.index + operand.run;
    require(operand.wrap_at == 0, "only the innermost of nested blocks may wrap");
    operand.index = blocks.at(operand.index);
    operand.run = blocks[std::min(end, inner_blocks)] - operand.index;
    if (end <= inner_blocks) continue;
    operand.run += blocks.at(end - inner_blocks) - blocks.front();
    operand.wrap_at = blocks.back();
    operand.wrap_to = blocks.front();
  }
  return operand;
}

std::vector<int> PlanBuilder::blocks_of(const Operand& operand) const {
  require(operand.index >= 0 && operand.index < plan_.blocks, "a block is out of range");
  require(operand.run >= 1 && operand.run <= plan_.longest_run, "a run is longer than was allowed");
  const int wrap_at = operand.wrap_at != 0 ? operand.wrap_at : plan_.blocks;
  std::vector<int> blocks(operand.run, operand.index);
  for (int i = 1; i < operand.run; ++i) {
    blocks[i] = blocks[i - 1] + 1 == wrap_at ? operand.wrap_to : blocks[i - 1] + 1;
  }
  return blocks;
}

void PlanBuilder::step(std::vector<Operand> sources, std::vector<Operand> destinations) {
  Step made{.sources = std::move(sources), .destinations = std::move(destinations)};
  require(!made.sources.empty(), "a step has a source");
  for (std::vector<Operand>* side : {&made.sources, &made.destinations}) {
    require(std::count_if(side->begin(), side->end(), is_local) <= 1,
            "a step has at most one local source and one local destination");
    for (Operand& operand : *side) {
      operand = outermost(operand);
      if (!is_local(operand)) continue;
      require(side == &made.sources || operand.place != Place::input, "the input is read-only");
      std::vector<int> blocks = blocks_of(operand);
      require(made.blocks.empty() || made.blocks == blocks, "a step names one run of blocks");
      made.blocks = std::move(blocks);
    }
  }
  require(!made.blocks.empty(), "a step names a block");
  const bool partial = std::any_of(nestings_.begin(), nestings_.end(),
                                   [](const Nesting& nesting) { return nesting.partial; });
  made.completes = made.sources.size() > 1 && writes_output(made) && !partial;
  if (made.sources.size() == 1 && is_local(made.sources[0])) {
    std::erase(made.destinations, made.sources[0]);
  }
  if (!made.destinations.empty()) append(std::move(made));
}

void PlanBuilder::append(Step step) {
  std::vector<Step>& steps = plan_.lanes.back().steps;
  if (!steps.empty() && only_sends_on(step, steps.back())) {
    std::vector<Operand>& fused = steps.back().destinations;
    fused.insert(fused.end(), step.destinations.begin(), step.destinations.end());
  } else {
    steps.push_back(std::move(step));
  }
}

Plan PlanBuilder::finish() && {
  std::erase_if(plan_.lanes, [](const Lane& lane) { return lane.steps.empty(); });
  mark_lending(plan_, collective_);
  return std::move(plan_);
}

}  // namespace ringfold::detail
