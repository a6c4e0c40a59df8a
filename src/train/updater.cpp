#include "updater.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringfold::train::detail {
namespace {

// std::pow may round otherwise on another rank's machine.
double power(double base, std::uint64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

float single(double value) { return static_cast<float>(value); }

AdamStep adam_step(const Optimizer& optimizer, double factor, double rate, std::uint64_t number) {
  return {.gradient_factor = single(factor),
          .beta1 = single(optimizer.beta1),
          .rest1 = single(1 - optimizer.beta1),
          .beta2 = single(optimizer.beta2),
          .rest2 = single(1 - optimizer.beta2),
          .correction1 = single(1 / (1 - power(optimizer.beta1, number))),
          .correction2 = single(1 / std::sqrt(1 - power(optimizer.beta2, number))),
          .epsilon = single(optimizer.epsilon),
          .rate = single(rate)};
}

std::span<const Parameter> parameters_in(const Bucket& bucket, const Model& model) {
  return std::span(model.parameters).subspan(bucket.first_parameter, bucket.parameters);
}

}  // namespace

Updater::Updater(const Context& context, Team& team, const Model& model, const Layout& layout,
                 const TrainerOptions& options, const Exchange& exchange, Meter& meter)
    : team_(team),
      model_(model),
      layout_(layout),
      optimizer_(options.optimizer),
      sharded_(options.sharding != Sharding::none),
      exchange_(exchange),
      meter_(meter),
      states_(layout.parameters()),
      gradient_squares_(layout.parameters()) {
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    const Buffer piece = piece_in_model(parameter);
    states_[parameter].momentum.resize(piece.count);
    if (has_variance()) states_[parameter].variance.resize(piece.count);
    if (piece.type != DataType::float32) states_[parameter].master.resize(piece.count);
  }
  if (!sharded_) return;
  std::size_t largest = 0;
  for (const Bucket& bucket : layout.buckets()) {
    std::size_t bytes = 0;
    for (const Parameter& parameter : parameters_in(bucket, model)) {
      bytes += bytes_of(parameter.values);
    }
    largest = std::max(largest, bytes);
  }
  staging_ = context.allocate(largest);
}

bool Updater::has_variance() const {
  return optimizer_.kind == OptimizerKind::adamw || optimizer_.kind == OptimizerKind::lamb;
}

std::size_t Updater::state_bytes() const {
  std::size_t count = 0;
  for (const State& state : states_) {
    count += state.momentum.capacity() + state.variance.capacity() + state.master.capacity();
  }
  return count * sizeof(float);
}

Buffer Updater::piece_in_model(std::size_t parameter) const {
  const auto [first, count] = layout_.piece_of(parameter);
  return slice(model_.parameters[parameter].values, first - layout_.range_of(parameter).first,
               count);
}

Floats Updater::weights(std::size_t parameter) {
  const Buffer piece = piece_in_model(parameter);
  if (piece.type != DataType::float32) return states_[parameter].master;
  return {static_cast<float*>(piece.data), piece.count};
}

double Updater::decay_of(std::size_t parameter) const {
  return model_.parameters[parameter].decays ? optimizer_.weight_decay : 0;
}

void Updater::adopt_parameters() {
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    widen(piece_in_model(parameter), states_[parameter].master);
  }
}

void Updater::sum_over_owners(std::vector<double>& values) {
  if (sharded_) meter_.wait([&] { return team_.group.all_reduce(values); });
}

// Parameter by parameter, so that the bits do not depend on the buckets.
double Updater::measure_gradient() {
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    gradient_squares_[parameter] = sum_of_squares(exchange_.result(parameter));
  }
  sum_over_owners(gradient_squares_);
  return std::sqrt(std::accumulate(gradient_squares_.begin(), gradient_squares_.end(), 0.0));
}

void Updater::update(double factor, double rate, std::uint64_t number) {
  AdamStep step = adam_step(optimizer_, factor, rate, number);
  if (!has_variance()) {
    update_with_momentum(factor, rate);
  } else if (optimizer_.kind == OptimizerKind::lamb) {
    update_lamb(step);
  } else {
    for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
      State& state = states_[parameter];
      step.weight_decay = single(decay_of(parameter));
      adamw_update(step, exchange_.result(parameter), state.momentum, state.variance,
                   weights(parameter));
    }
  }
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    narrow(states_[parameter].master, piece_in_model(parameter));
  }
  if (!sharded_) return;
  for (const Bucket& bucket : layout_.buckets()) gather(bucket);
}

// SGD, and LARS (You, Gitman and Ginsburg, 2017).
void Updater::update_with_momentum(double factor, double rate) {
  std::vector<double> weight_squares(states_.size());
  if (optimizer_.kind == OptimizerKind::lars) {
    for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
      if (!model_.parameters[parameter].decays) continue;
      weight_squares[parameter] = sum_of_squares(weights(parameter));
    }
    sum_over_owners(weight_squares);
  }
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    const double decay = decay_of(parameter);
    const double weight_norm = std::sqrt(weight_squares[parameter]);
    const double gradient_norm = factor * std::sqrt(gradient_squares_[parameter]);
    const double ratio =
        weight_norm > 0 && gradient_norm > 0
            ? optimizer_.trust * weight_norm / (gradient_norm + decay * weight_norm)
            : 1;
    const MomentumStep step{single(ratio * factor), single(ratio * decay),
                            single(optimizer_.momentum), single(rate)};
    momentum_update(step, exchange_.result(parameter), states_[parameter].momentum,
                    weights(parameter));
  }
}

// You and others, 2020. The direction is computed twice rather than kept.
void Updater::update_lamb(AdamStep step) {
  const auto for_each_chunk = [&](std::size_t parameter, const auto& use) {
    constexpr std::size_t kChunk = 2048;
    float room[kChunk];
    const State& state = states_[parameter];
    const Floats all = weights(parameter);
    step.weight_decay = single(decay_of(parameter));
    for (std::size_t first = 0; first < all.size(); first += kChunk) {
      const Floats direction(room, std::min(kChunk, all.size() - first));
      adam_direction(step, &state.momentum[first], &state.variance[first], &all[first], direction);
      use(direction, all.subspan(first, direction.size()));
    }
  };
  // For each parameter, those of its weights and of its direction.
  std::vector<double> squares(2 * states_.size());
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    State& state = states_[parameter];
    adam_moments(step, exchange_.result(parameter), state.momentum, state.variance);
    if (!model_.parameters[parameter].decays) continue;
    for_each_chunk(parameter, [&](Floats direction, Floats chunk) {
      squares[2 * parameter] += sum_of_squares(chunk);
      squares[2 * parameter + 1] += sum_of_squares(direction);
    });
  }
  sum_over_owners(squares);
  for (std::size_t parameter = 0; parameter < states_.size(); ++parameter) {
    const double* own = &squares[2 * parameter];
    const double ratio = own[0] > 0 && own[1] > 0 ? std::sqrt(own[0] / own[1]) : 1;
    for_each_chunk(parameter, [&](Floats direction, Floats chunk) {
      add(direction, chunk, single(-ratio * step.rate));
    });
  }
}

// As bytes, since a bucket's parameters may differ in type.
void Updater::gather(const Bucket& bucket) {
  auto* const staging = static_cast<std::byte*>(staging_.data());
  std::vector<std::size_t> counts(team_.size);
  for (std::size_t i = 0; i < bucket.parameters; ++i) {
    const std::vector<std::size_t> pieces = layout_.piece_counts(bucket.first_parameter + i);
    const std::size_t element_bytes = parameters_in(bucket, model_)[i].values.element_bytes;
    for (int rank = 0; rank < team_.size; ++rank) counts[rank] += pieces[rank] * element_bytes;
  }
  const std::size_t total = std::accumulate(counts.begin(), counts.end(), std::size_t{0});
  const Buffer all(staging, total, DataType::uint8);
  const Buffer own =
      slice(all, std::accumulate(counts.begin(), counts.begin() + team_.rank, std::size_t{0}),
            counts[team_.rank]);

  auto* next = static_cast<std::byte*>(own.data);
  for (std::size_t i = 0; i < bucket.parameters; ++i) {
    const Buffer piece = piece_in_model(bucket.first_parameter + i);
    next = std::copy_n(static_cast<const std::byte*>(piece.data), bytes_of(piece), next);
  }
  const CallReport report = meter_.wait([&] { return team_.group.all_gather_v(own, all, counts); });
  meter_.count(report, {.bytes = total, .share_bytes = std::ranges::max(counts)});
  next = staging;
  for (const Parameter& parameter : parameters_in(bucket, model_)) {
    std::copy_n(next, bytes_of(parameter.values), static_cast<std::byte*>(parameter.values.data));
    next += bytes_of(parameter.values);
  }
}

}  // namespace ringfold::train::detail
