// The arithmetic of `ringfold scale`.
#pragma once

#include <span>
#include <vector>

#include "chart.hpp"

namespace ringfold::cli {

// The mean of three or more values, without the highest and the lowest. Infinity stands for a run
// that never ended, so the mean is finite if at most one did not.
double trimmed_mean(std::vector<double> values);

// Gradients that are sums over separate examples, such as a step's passes.
struct GradientSums {
  // Over the parts: their examples, the squares of those counts, and their squared norms.
  double examples = 0;
  double squared_examples = 0;
  double squared_norms = 0;
  // Of the sum of all parts.
  double squared_norm_of_total = 0;
};

// The simple noise scale of McCandlish et al. (2018): the variance of one example's gradient,
// summed over the parameters, over the squared norm of the true gradient. Each step needs two parts
// or more. NaN if the steps do not tell the true gradient from 0.
double noise_scale(std::span<const GradientSums> steps);

// The S at which S · (1 + noise / batch) best fits these steps against batch, in ratio.
double fit_least_steps(std::span<const Point> steps_by_batch, double noise);

}  // namespace ringfold::cli
