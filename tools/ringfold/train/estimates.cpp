#include "train/estimates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringfold::cli {

double trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  return std::accumulate(values.begin() + 1, values.end() - 1, 0.0) /
         static_cast<double>(values.size() - 2);
}

// A sum over n examples has an expected squared norm of n² · signal + n · variance. The parts give
// one such equation and their total another.
double noise_scale(std::span<const GradientSums> steps) {
  double signals = 0;
  double variances = 0;
  for (const auto& [examples, squared_examples, squared_norms, squared_norm_of_total] : steps) {
    const double cross_terms = examples * examples - squared_examples;
    if (cross_terms == 0) continue;
    const double signal = (squared_norm_of_total - squared_norms) / cross_terms;
    signals += signal;
    variances += (squared_norms - squared_examples * signal) / examples;
  }
  return signals > 0 ? variances / signals : NAN;
}

double fit_least_steps(std::span<const Point> steps_by_batch, double noise) {
  double logarithms = 0;
  double count = 0;
  for (const auto [batch, steps] : steps_by_batch) {
    if (!std::isfinite(steps)) continue;
    logarithms += std::log(steps / (1 + noise / batch));
    ++count;
  }
  return std::exp(logarithms / count);
}

}  // namespace ringfold::cli
