#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "train/experiments.hpp"

namespace ringfold::cli {
namespace {

struct Experiment {
  std::string name;
  std::string title;
  std::string method;
  // Those that it reads, and some other experiment does not.
  std::vector<std::string> flags;
  Findings (*run)(const Laboratory&) = nullptr;
};

std::vector<Experiment> experiments(const ExperimentOptions& options) {
  const std::string timed = fmt::format("the median of {} of {}", count_of(options.runs, "run"),
                                        count_of(options.steps, "step"));
  const std::string target = fmt::format("{:g}% test accuracy", 100 * options.target);
  return {{"strong",
           "Strong scaling",
           "the global batch is fixed; " + timed,
           {"--steps", "--runs", "--decay-epochs"},
           strong_scaling},
          {"weak",
           "Weak scaling",
           "each rank's batch is fixed; " + timed,
           {"--steps", "--runs", "--decay-epochs"},
           weak_scaling},
          {"time",
           "Time to " + target,
           fmt::format("the mean of {} seeds, without the highest and the lowest", options.runs),
           {"--target", "--epochs", "--runs", "--decay-epochs"},
           time_to_target},
          {"batch",
           "Steps to " + target + " against batch size",
           "the best of three constant rates, with no decay",
           {"--target", "--epochs", "--batches"},
           steps_against_batch}};
}

ExperimentOptions parse_options(const Arguments& arguments) {
  ExperimentOptions options;
  options.steps = arguments.integer("--steps", 1, 1'000'000).value_or(options.steps);
  options.runs = arguments.integer("--runs", 3, 1000).value_or(options.runs);
  options.target = arguments.number("--target", 0, 1).value_or(options.target);
  options.epochs = arguments.integer("--epochs", 1, 1'000'000).value_or(options.epochs);
  if (const auto batches = arguments.text("--batches"))
    options.batches = parse_counts("--batches", *batches);
  std::ranges::sort(options.batches);
  return options;
}

Experiment parse_experiment(const Arguments& arguments, const ExperimentOptions& options) {
  const std::vector<Experiment> all = experiments(options);
  std::vector<std::string> names(all.size());
  std::ranges::transform(all, names.begin(), &Experiment::name);
  const Experiment& chosen = all[parse_choice("experiment", arguments.operands.front(), names)];
  for (const Experiment& other : all) {
    for (const std::string& flag : other.flags) {
      if (arguments.has(flag) && std::ranges::count(chosen.flags, flag) == 0)
        throw usage_error(fmt::format("{} has no meaning for 'scale {}'", flag, chosen.name));
    }
  }
  return chosen;
}

// A batch that is cut short would be another experiment than the one that is named.
void require_enough_examples(std::uint64_t batch, const Dataset& data) {
  if (batch <= data.train.size()) return;
  throw usage_error(fmt::format("this needs a batch of {}, but there are only {} training examples",
                                batch, data.train.size()));
}

std::string format_cell(double value) {
  if (!std::isfinite(value)) return "-";
  return value >= 1000 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string table(const ScaleResult& result) {
  const auto width = [](const ScaleResult::Cell& cell) {
    return std::max<std::size_t>(8, cell.name.size()) + 2;
  };
  std::string text = "#";
  for (const auto& cell : result.rows.front())
    text += fmt::format("{:>{}}", cell.name, width(cell));
  bool gaps = false;
  for (const ScaleResult::Row& row : result.rows) {
    text += "\n ";
    for (const auto& cell : row) {
      text += fmt::format("{:>{}}", format_cell(cell.value), width(cell));
      gaps = gaps || !std::isfinite(cell.value);
    }
  }
  text += "\n";
  for (const auto& [name, value] : result.summary)
    text += fmt::format("# {}: {}\n", name, format_cell(value));
  if (gaps) text += "# A dash: too few runs gave a figure; raise --epochs or lower --target\n";
  return text;
}

int run(const Arguments& arguments) {
  Job job(arguments);
  const ExperimentOptions options = parse_options(arguments);
  const Experiment experiment = parse_experiment(arguments, options);
  arguments.require_different_files({"--json", "--plot"});
  const auto json = job.output_file(arguments, "--json");
  const auto svg = job.output_file(arguments, "--plot");
  Workload work(arguments, job);
  // A decay by epochs would give each batch another schedule by steps.
  if (experiment.run == steps_against_batch) work.recipe.decay_epochs = 0;

  return work.run(job, [&](const Context& context) {
    Communicator world = context.world();
    require_enough_examples(work.recipe.batch * (experiment.run == weak_scaling ? world.size() : 1),
                            work.data);
    if (experiment.run == steps_against_batch)
      require_enough_examples(options.batches.back(), work.data);
    const bool prints = world.rank() == 0;
    const int crowded_from = work.first_crowded_size(world);
    const bool crowded = crowded_from <= world.size();
    const std::string warning = fmt::format("{} or more ranks outnumber the cores", crowded_from);
    if (prints) {
      print(fmt::format("# {}: {}\n{}# Training with {}\n", experiment.title, experiment.method,
                        work.describe(), work.recipe.describe()));
      if (crowded)
        print(fmt::format("# {}: their times do not show how training scales\n", warning));
      if (world.size() == 1 && experiment.run != steps_against_batch)
        print("# This job has one rank, and nothing to compare it with; add --ranks\n");
    }
    Progress progress(prints);
    const Findings findings = experiment.run({context, work, options, progress});
    progress.clear();
    if (prints) {
      const ScaleResult result{experiment.name, world.size(), crowded, findings.rows,
                               findings.summary};
      print(table(result));
      if (json) json->write(to_json(result));
      if (svg)
        svg->write(
            render_svg(experiment.title + (crowded ? " (" + warning + ")" : ""), findings.charts));
    }
    world.barrier();
  });
}

}  // namespace

Command scale_command() {
  return {
      .name = "scale",
      .summary = "Measure how training scales with ranks and with the batch",
      .example = "ringfold scale strong --ranks 4 --plot strong.svg",
      .operand = {Operand::Kind::word, "EXPERIMENT",
                  "strong, weak, time (to a target accuracy) or batch (steps to it)"},
      .flags = training_flags(
          {{"--runs", "N", "strong, weak, time: runs on each number of ranks [5]"},
           {"--steps", "N", "strong, weak: steps in a run [50]"},
           {"--target", "X", "time, batch: the test accuracy to reach [0.85]"},
           {"--epochs", "N", "time, batch: a run gives up after this many [10]"},
           {"--batches", "N,N...", "batch: the global batches [16,64,256,1024,4096]"},
           {"--plot", "FILE.svg", "Plot the results"}}),
      .run = run,
  };
}

}  // namespace ringfold::cli
