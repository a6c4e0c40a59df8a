#include "plan_prediction.hpp"

#include <algorithm>

#include "algorithms/algorithm.hpp"

namespace ringfold::cli {
namespace {

using detail::Collective;

double bound_bytes(const Scenario& scenario, Collective collective, int parts) {
  const std::size_t each = size_of(scenario.type);
  return static_cast<double>(detail::lower_bound(collective, scenario.bytes / each, parts) * each);
}

// Seen from the network, each host is one rank.
double host_bound_bytes(const Scenario& scenario) {
  // A gather's root takes in what a scatter's gives out.
  const Collective collective =
      scenario.collective == Collective::gather ? Collective::scatter : scenario.collective;
  const double bound = bound_bytes(scenario, collective, scenario.placement.hosts);
  // No two ranks send the same data there.
  return collective == Collective::all_to_all ? bound * scenario.placement.ranks_per_host : bound;
}

std::size_t choice_of_auto(const Scenario& scenario) {
  const bool rounds_once = detail::must_round_once(scenario.collective, scenario.type,
                                                   scenario.placement, /*reproducible=*/false);
  return cheapest(scenario.collective, scenario.placement, scenario.machine,
                  detail::bytes_of_class(detail::size_class_of(scenario.bytes)), rounds_once);
}

// Each stage cuts one more of optimizer state, gradients and weights across the ranks
// (Rajbhandari et al., 2020).
std::vector<double> memory_bytes(const Scenario& scenario) {
  if (!scenario.parameters) return {};
  const auto parameters = static_cast<double>(*scenario.parameters);
  const double weights = parameters * static_cast<double>(size_of(scenario.type));
  const double gradients = weights;
  const double optimizer = parameters * scenario.optimizer_bytes_each;
  const int ranks = scenario.placement.ranks;
  return {weights + gradients + optimizer, weights + gradients + optimizer / ranks,
          weights + (gradients + optimizer) / ranks, (weights + gradients + optimizer) / ranks};
}

}  // namespace

Prediction predict(const Scenario& scenario) {
  Prediction prediction{
      .scenario = scenario,
      .bound_bytes = bound_bytes(scenario, scenario.collective, scenario.placement.ranks),
      .host_bound_bytes = host_bound_bytes(scenario),
      .memory_bytes = memory_bytes(scenario)};
  const detail::Algorithm* const chosen = detail::algorithms()[choice_of_auto(scenario)];
  for (const detail::Algorithm* algorithm : detail::algorithms()) {
    const detail::Method* method = algorithm->method_for(scenario.collective);
    if (method == nullptr) continue;
    const detail::Work work =
        work_of(*method, scenario.placement, static_cast<double>(scenario.bytes));
    Prediction::Row row{.algorithm = algorithm->name,
                        .chosen = algorithm == chosen,
                        .seconds = predicted_seconds(work, scenario.machine),
                        // The formulas cut elements into fractions, which no plan can.
                        .sent_bytes = std::max(work.sent_bytes, prediction.bound_bytes),
                        .host_bytes = std::max(work.host_bytes, prediction.host_bound_bytes)};
    if (const auto compute = scenario.compute_seconds) {
      row.efficiency = {.serial = *compute / (*compute + row.seconds),
                        .overlapped = *compute / std::max(*compute, row.seconds)};
    }
    prediction.rows.push_back(row);
  }
  return prediction;
}

}  // namespace ringfold::cli
