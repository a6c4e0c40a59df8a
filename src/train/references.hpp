// What the first check holds a step against. Neither uses the trainer's own arithmetic.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernels.hpp"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"

namespace ringfold::train::detail {

// Side by side, as are all the values below.
std::vector<float> parameters_of(const Model& model);

// What the first update adds to the parameters, by the manual's formulas in double.
std::vector<float> first_update(const Model& model, const TrainerOptions& options,
                                ConstFloats parameters, ConstFloats gradient);

// The gradient's length over the slope of the loss along it, by central differences. It is 1 for
// the true gradient, and empty if the loss is too flat or too rough to tell. `loss_at` is given
// parameters that the model's types hold exactly.
std::optional<double> slope_ratio(const Model& model, ConstFloats parameters, ConstFloats gradient,
                                  const std::function<double(ConstFloats)>& loss_at);

}  // namespace ringfold::train::detail
