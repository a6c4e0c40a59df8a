#include "checks.hpp"

#include <charconv>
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
  std::vector<detail::Fact> facts{{result.passed ? "passed" : "failed", result.detail}};
  for (const auto& [name, value] : result.figures)
    facts.push_back({name, fmt::format("{}", value)});
  team.share(facts);
  result.passed = facts[0].name == "passed";
  result.detail = facts[0].value;
  result.figures.clear();
  for (const auto& [name, text] : std::span(facts).subspan(1)) {
    Figure& figure = result.figures.emplace_back(Figure{name});
    std::from_chars(text.data(), text.data() + text.size(), figure.value);
  }
}

std::vector<CheckResult> run_all(const Context& context, detail::Team& team, const Model& model,
                                 const Backward& backward, CheckOptions options,
                                 const detail::Snapshot& start) {
  // A step would refuse this. The first check reports it instead, so that the others can run.
  const std::string misscaled = detail::scaling_fault(options.trainer.schedule, options.sampler);
  if (!misscaled.empty()) options.trainer.schedule.batch = options.sampler.batch;
  const detail::Subject subject{context, team, team.group.split(team.rank), model, backward,
                                options, start};
  const std::pair<const char*, CheckResult (*)(const detail::Subject&)> checks[] = {
      {"gradients", detail::check_gradients},
      {"sampler", detail::check_sampler},
      {"units", detail::check_units},
      {"state", detail::check_state},
      {"performance", detail::check_performance}};
  std::vector<CheckResult> results;
  for (const auto& [name, check] : checks) {
    results.push_back(check(subject));
    results.back().name = name;
    share(team, results.back());
  }
  if (!misscaled.empty() && results[0].passed) {
    results[0].passed = false;
    results[0].detail = misscaled;
  }
  return results;
}

}  // namespace

std::vector<CheckResult> run_checks(const Context& context, Communicator group, const Model& model,
                                    const Backward& backward, const CheckOptions& options) {
  detail::Team team(context, std::move(group));
  detail::validate(team, model, options.trainer);
  require_valid_and_alike(team, backward, options);
  std::optional<detail::Snapshot> start;
  try {
    return detail::allocating([&] {
      for (const Buffer& values : detail::tensors_of(model)) team.group.broadcast(values, 0);
      start.emplace(detail::tensors_of(model));
      std::vector<CheckResult> results = run_all(context, team, model, backward, options, *start);
      start->restore();
      return results;
    });
  } catch (...) {
    team.abort_unless_settled();
    if (start) start->restore();
    throw;
  }
}

}  // namespace ringfold::train
