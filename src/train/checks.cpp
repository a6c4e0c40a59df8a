#include "checks.hpp"

#include <cmath>

#include "errors.hpp"
#include "validation.hpp"

namespace ringfold::train {
namespace {

using detail::require;

void validate(const Backward& backward, const CheckOptions& options) {
  require(backward != nullptr, "the backward function is empty");
  require(std::isfinite(options.tolerance) && options.tolerance >= 0,
          "tolerance is {}, but must be finite, and 0 or more", options.tolerance);
  require(options.steps > 0, "steps is {}, but must be 1 or more", options.steps);
  require(options.max_epochs > 0, "max_epochs is {}, but must be 1 or more", options.max_epochs);
  require(!std::isnan(options.target_quality), "target_quality is not a number");
}

void require_valid_and_alike(detail::Team& team, const Backward& backward,
                             const CheckOptions& options) {
  std::vector<detail::Fact> facts;
  team.on_each([&] {
    validate(backward, options);
    facts = {{"the sampler's options",
              fmt::format("hash {:016x}", Sampler(options.sampler).fingerprint())},
             {"steps", std::to_string(options.steps)},
             {"max_epochs", std::to_string(options.max_epochs)},
             {"quality", options.quality ? "set" : "unset"}};
  });
  team.require_alike(facts);
}

void share(detail::Team& team, CheckResult& result) {
  team.group.broadcast(std::span(&result.passed, 1), 0);
  team.share(result.detail);
  std::uint64_t figures = result.figures.size();
  team.group.broadcast(std::span(&figures, 1), 0);
  result.figures.resize(figures);
  for (auto& [name, value] : result.figures) {
    team.share(name);
    team.group.broadcast(std::span(&value, 1), 0);
  }
}

}  // namespace

std::vector<CheckResult> run_checks(const Context& context, Communicator group, const Model& model,
                                    const Backward& backward, const CheckOptions& options) {
  detail::Team team(context, std::move(group));
  detail::validate(team, model, options.trainer);
  require_valid_and_alike(team, backward, options);
  for (const Buffer& values : detail::tensors_of(model)) team.group.broadcast(values, 0);
  const detail::Snapshot start(detail::tensors_of(model));
  const detail::Subject subject{context, team, team.group.split(team.rank), model, backward,
                                options, start};

  const std::pair<const char*, CheckResult (*)(const detail::Subject&)> checks[] = {
      {"gradients", detail::check_gradients},
      {"sampler", detail::check_sampler},
      {"units", detail::check_units},
      {"state", detail::check_state},
      {"performance", detail::check_performance}};
  std::vector<CheckResult> results;
  try {
    for (const auto& [name, check] : checks) {
      results.push_back(check(subject));
      results.back().name = name;
      share(team, results.back());
    }
  } catch (...) {
    start.restore();
    throw;
  }
  start.restore();
  return results;
}

}  // namespace ringfold::train
