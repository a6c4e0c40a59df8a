#include "references.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace ringfold::train::detail {
namespace {

double norm_of(ConstFloats values) { return std::sqrt(sum_of_squares(values)); }

// The moments start at 0, so after the first gradient they are that gradient and its square.
std::vector<double> first_direction(const Optimizer& optimizer, bool decays, ConstFloats weights,
                                    ConstFloats gradient, double clipping) {
  const OptimizerKind kind = optimizer.kind;
  const bool adapts = kind == OptimizerKind::adamw || kind == OptimizerKind::lamb;
  const double decay = decays ? optimizer.weight_decay : 0;
  std::vector<double> direction(weights.size());
  double squares = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double value = clipping * gradient[i];
    direction[i] = value / (adapts ? std::abs(value) + optimizer.epsilon : 1) + decay * weights[i];
    squares += direction[i] * direction[i];
  }
  const double weight_norm = decays ? norm_of(weights) : 0;
  const double gradient_norm = clipping * norm_of(gradient);
  double trust = 1;
  if (kind == OptimizerKind::lars && weight_norm > 0 && gradient_norm > 0) {
    trust = optimizer.trust * weight_norm / (gradient_norm + decay * weight_norm);
  } else if (kind == OptimizerKind::lamb && weight_norm > 0 && squares > 0) {
    trust = weight_norm / std::sqrt(squares);
  }
  for (double& value : direction) value *= trust;
  return direction;
}

// parameters + factor * gradient, rounded to the model's types.
std::vector<float> moved(const Model& model, ConstFloats parameters, ConstFloats gradient,
                         double factor) {
  std::vector<float> all(parameters.begin(), parameters.end());
  add(gradient, all, static_cast<float>(factor));
  Floats rest = all;
  for (const Parameter& parameter : model.parameters) {
    const Floats own = rest.first(parameter.values.count);
    rest = rest.subspan(own.size());
    if (parameter.values.type == DataType::float32) continue;
    std::vector<std::uint16_t> bits(own.size());
    const Buffer rounded(bits.data(), bits.size(), parameter.values.type);
    narrow(own, rounded);
    widen(rounded, own);
  }
  return all;
}

}  // namespace

std::vector<float> parameters_of(const Model& model) {
  std::vector<float> all;
  for (const Parameter& parameter : model.parameters) {
    all.resize(all.size() + parameter.values.count);
    widen(parameter.values, Floats(all).last(parameter.values.count));
  }
  return all;
}

std::vector<float> first_update(const Model& model, const TrainerOptions& options,
                                ConstFloats parameters, ConstFloats gradient) {
  const double norm = norm_of(gradient);
  const double clipping =
      options.clip_norm > 0 && norm > options.clip_norm ? options.clip_norm / norm : 1;
  const double rate = options.schedule.rate(0);
  std::vector<float> update;
  for (const Parameter& parameter : model.parameters) {
    const std::size_t first = update.size();
    const std::size_t count = parameter.values.count;
    for (const double value :
         first_direction(options.optimizer, parameter.decays, parameters.subspan(first, count),
                         gradient.subspan(first, count), clipping)) {
      update.push_back(static_cast<float>(-rate * value));
    }
  }
  return update;
}

// Long steps meet curvature and kinks, and short ones meet rounding. So the step is halved again
// and again, and a ratio counts only where three lengths in a row agree on it.
std::optional<double> slope_ratio(const Model& model, ConstFloats parameters, ConstFloats gradient,
                                  const std::function<double(ConstFloats)>& loss_at) {
  constexpr int kHalvings = 20;
  constexpr double kAgreement = 0.05;
  const double length = norm_of(gradient);
  if (length == 0) return std::nullopt;
  const double size = norm_of(parameters);
  std::optional<double> nearest;
  double longer[2] = {};
  for (int halvings = 2; halvings <= kHalvings; ++halvings) {
    const double factor = std::ldexp(size > 0 ? size : 1, -halvings) / length;
    const std::vector<float> above = moved(model, parameters, gradient, factor);
    const std::vector<float> below = moved(model, parameters, gradient, -factor);
    double predicted = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      predicted += gradient[i] * (static_cast<double>(above[i]) - below[i]);
    }
    const double measured = loss_at(above) - loss_at(below);
    const double ratio = measured != 0 ? predicted / measured : 0;
    const bool steady = std::ranges::all_of(longer, [&](double other) {
      return std::abs(other - ratio) < kAgreement * std::abs(ratio);
    });
    if (steady && (!nearest || std::abs(ratio - 1) < std::abs(*nearest - 1))) nearest = ratio;
    if (nearest && std::abs(*nearest - 1) < kAgreement) break;
    longer[halvings % 2] = ratio;
  }
  return nearest;
}

}  // namespace ringfold::train::detail
