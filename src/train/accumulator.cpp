#include "accumulator.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "errors.hpp"

namespace ringfold::train::detail {

Accumulator::Accumulator(const Model& model, const Layout& layout, const TrainerOptions& options,
                         Exchange& exchange)
    : model_(model), layout_(layout), options_(options), exchange_(exchange), order_(layout) {}

Tally Accumulator::run(std::span<const MicroBatch> passes, float loss_scale,
                       const Backward& backward) {
  loss_scale_ = loss_scale;
  index_ = 0;
  std::vector<Tally> tallies(passes.size());
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    begin_pass(pass, pass + 1 == passes.size());
    zero_ = passes[pass].spare ? -0.0F : 0.0F;
    if (!passes[pass].idle) {
      examples_ = passes[pass].examples;
      tallies[pass] = backward(*this);
      ++index_;
    }
    const double weight = tallies[pass].weight;
    require(std::isfinite(weight) && weight >= 0,
            "a pass returned a weight of {}, which must be finite, and 0 or more", weight);
    end_pass(passes[pass].idle);
  }
  return tree_sum(tallies);
}

void Accumulator::begin_pass(std::size_t pass, bool last) {
  // Sharded gradients leave no room for a whole sum, so each pass is reduced on its own.
  const bool alone = options_.sharding == Sharding::optimizer_and_gradients;
  if (options_.reproducible) {
    level_ = std::popcount(pass);
    merges_ = std::countr_one(pass);
  } else {
    level_ = merges_ = alone || pass == 0 ? 0 : 1;
  }
  if (static_cast<std::size_t>(level_) > levels_.size()) {
    allocating([&] { levels_.emplace_back(layout_.elements()); });
  }
  // Error feedback needs the step's weight, which is known only after the last pass.
  exchanges_ = (alone || last) && options_.compression == Compression::none;
  if (exchanges_) exchange_.begin_round(!alone || pass == 0);
  order_.restart();
  asked_.assign(layout_.parameters(), false);
}

void Accumulator::end_pass(bool idle) {
  if (exchanges_) overlapped_ = exchange_.poll();
  for (std::size_t parameter = layout_.parameters(); parameter-- > 0;) {
    if (order_.is_marked(parameter)) continue;
    if (asked_[parameter]) {
      ready(parameter);
    } else {
      const Parameter& own = model_.parameters[parameter];
      require(idle || own.gradient.count == 0,
              "'{}' has a gradient of its own, but the pass marked it neither ready nor unused",
              own.name);
      unused(parameter);
    }
  }
  if (exchanges_) exchange_.finish_round();
}

Floats Accumulator::level(int number, std::size_t parameter) {
  if (number == 0) return exchange_.sums(parameter);
  const auto [first, count] = layout_.range_of(parameter);
  return Floats(levels_[number - 1]).subspan(first, count);
}

Buffer Accumulator::gradient(std::size_t parameter) {
  const bool marked = order_.is_marked(parameter);
  require(!marked, "the gradient of '{}' was used after it was marked ready",
          model_.parameters[parameter].name);
  asked_[parameter] = true;
  if (options_.gradient_type == DataType::float32) return level(level_, parameter);
  return exchange_.narrow_room(parameter, options_.gradient_type);
}

void Accumulator::ready(std::size_t parameter) {
  const bool marked = order_.is_marked(parameter);
  const Parameter& own = model_.parameters[parameter];
  require(!marked, "the gradient of '{}' was marked ready twice", own.name);
  if (!asked_[parameter]) {
    require(own.gradient.count == own.values.count,
            "the gradient of '{}' was marked ready, but this pass never asked where to write it",
            own.name);
    widen(own.gradient, level(level_, parameter));
  } else if (options_.gradient_type != DataType::float32) {
    widen(gradient(parameter), level(level_, parameter));
  }
  deliver(parameter);
}

void Accumulator::unused(std::size_t parameter) {
  const bool marked = order_.is_marked(parameter);
  require(!marked, "the gradient of '{}' was marked unused after it had been marked",
          model_.parameters[parameter].name);
  std::ranges::fill(level(level_, parameter), zero_);
  deliver(parameter);
}

void Accumulator::deliver(std::size_t parameter) {
  for (int upper = level_; upper > level_ - merges_; --upper) {
    add(level(upper, parameter), level(upper - 1, parameter));
  }
  order_.mark(parameter);
  if (!exchanges_) return;
  while (const auto bucket = order_.release()) exchange_.start(*bucket);
  // Where a transport allows no progress thread, this is what moves the calls on.
  exchange_.poll();
}

Tally tree_sum(std::span<const Tally> tallies) {
  if (tallies.size() == 1) return tallies[0];
  const std::size_t half = std::bit_floor(tallies.size() - 1);
  const Tally low = tree_sum(tallies.first(half));
  const Tally high = tree_sum(tallies.subspan(half));
  return {low.loss + high.loss, low.weight + high.weight};
}

}  // namespace ringfold::train::detail
