#include <fmt/core.h>

#include <cmath>

#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "train/faults.hpp"
#include "train/learner.hpp"
#include "train/progress.hpp"

namespace ringfold::cli {
namespace {

std::vector<std::string> fault_names() {
  std::vector<std::string> names;
  for (const Fault& fault : all_faults()) names.push_back(fault.name);
  return names;
}

std::optional<Fault> parse_fault(const Arguments& arguments) {
  const auto name = arguments.text("--plant");
  if (!name) return std::nullopt;
  return all_faults()[parse_choice("--plant", *name, fault_names())];
}

train::CheckOptions parse_options(const Arguments& arguments) {
  train::CheckOptions options;
  options.steps = arguments.integer("--steps", 1, 1'000'000).value_or(options.steps);
  options.target_quality = arguments.number("--target", 0, 1).value_or(0.8);
  options.max_epochs = arguments.integer("--epochs", 1, 1'000'000).value_or(options.max_epochs);
  return options;
}

std::string report(const std::vector<train::CheckResult>& checks) {
  std::string text;
  int number = 0;
  for (const auto& [name, passed, detail, figures] : checks) {
    text += fmt::format("{} {:<12}{:<7}{}\n", ++number, name, passed ? "ok" : "FAILED", detail);
    for (const auto& [figure, value] : figures) {
      text += std::abs(value) >= 1e4 ? fmt::format("{:21}{:<32}{:.0f}\n", "", figure, value)
                                     : fmt::format("{:21}{:<32}{:.4g}\n", "", figure, value);
    }
  }
  return text;
}

void require_passed(const std::vector<train::CheckResult>& checks) {
  std::vector<std::string> failed;
  for (const train::CheckResult& check : checks) {
    if (!check.passed) failed.push_back(check.name);
  }
  if (!failed.empty()) throw Failure("failed checks: " + join(failed, ", "));
}

int run(const Arguments& arguments) {
  Job job(arguments);
  const std::optional<Fault> fault = parse_fault(arguments);
  const train::CheckOptions options = parse_options(arguments);
  const auto json = job.output_file(arguments, "--json");
  const Workload work(arguments, job);

  return work.run(job, [&](const Context& context) {
    Communicator world = context.world();
    const Recipe& recipe = work.recipe;
    Mlp mlp(work.blas, work.data, recipe.hidden, recipe.seed);
    Subject subject{mlp.model(), [&](train::Pass& pass) { return mlp.backward(pass); }, options};
    subject.options.trainer = recipe.trainer_options(work.data.train.size());
    subject.options.sampler = recipe.sampler_options(work.data.train.size());
    subject.options.quality = [&] { return test_accuracy(mlp, work.data, world); };
    if (fault) {
      if (world.size() < fault->least_ranks)
        throw usage_error(
            fmt::format("--plant {} does no harm on one rank; add --ranks 2", fault->name));
      fault->plant(subject, mlp, world);
    }

    const bool prints = world.rank() == 0;
    const bool crowded = work.first_crowded_size(world) <= world.size();
    if (prints) {
      print(fmt::format("{}# Checking on {}: {}\n", work.describe(), count_of(world.size(), "rank"),
                        recipe.describe()));
      if (fault) print(fmt::format("# Planted: {}\n", fault->name));
      if (crowded) print("# Ranks outnumber cores, so the times say little\n");
    }
    Progress progress(prints);
    progress.show("checking");
    const CheckResults results{world.size(), train::run_checks(context, world, subject.model,
                                                               subject.backward, subject.options)};
    progress.clear();
    if (prints) {
      print(report(results.checks));
      if (json) json->write(to_json(results));
    }
    // A rank that failed now would have its launcher end rank 0 while that is still writing.
    world.barrier();
    require_passed(results.checks);
  });
}

}  // namespace

Command check_command() {
  return {
      .name = "check",
      .summary = "Check that training on all ranks is what one worker would do",
      .example = "ringfold check --ranks 3 --plant mean_of_means",
      .flags = training_flags(
          {{"--steps", "N", "Of the fourth check, and of each timed run of the fifth [20]"},
           {"--target", "X", "The test accuracy that the fifth check trains to [0.8]"},
           {"--epochs", "N", "It gives up after this many [10]"},
           {"--plant", "FAULT", "See a mistake caught: " + join(fault_names(), ", ")}}),
      .run = run,
  };
}

}  // namespace ringfold::cli
