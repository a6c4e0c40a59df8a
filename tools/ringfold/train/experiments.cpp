#include "train/experiments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "train/estimates.hpp"
#include "train/learner.hpp"

namespace ringfold::cli {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// The job's first ranks.
struct Team {
  int size = 0;
  // Empty on the other ranks.
  Communicator group;
};

std::vector<Team> make_teams(Communicator world) {
  std::vector<Team> teams;
  for (int size = 1; teams.empty() || teams.back().size < world.size(); size *= 2) {
    teams.push_back(
        {std::min(size, world.size()), world.split(world.rank() < size ? 0 : kNoColor)});
  }
  return teams;
}

// Ranks outside a team wait for as long as it works. A rank that dies still ends the wait.
void await_all(const Laboratory& lab) { lab.context.world().barrier({.timeout = kNoTimeout}); }

Series column(const std::string& name, const std::vector<ScaleResult::Row>& rows,
              std::string_view key) {
  Series series{name};
  for (const ScaleResult::Row& row : rows)
    series.points.push_back(
        {row.front().value, std::ranges::find(row, key, &ScaleResult::Cell::name)->value});
  return series;
}

// What `value` on one rank would become on each row's ranks, in proportion to their `power`.
Series ideal(const std::vector<ScaleResult::Row>& rows, double value, int power) {
  Series series{"ideal"};
  for (const ScaleResult::Row& row : rows)
    series.points.push_back({row.front().value, value * std::pow(row.front().value, power)});
  return series;
}

Chart against_ranks(const std::string& label, const std::vector<ScaleResult::Row>& rows,
                    std::string_view key, int ideal_power) {
  const Series measured = column("measured", rows, key);
  return {{"Ranks", Axis::Ticks::doubling},
          {.label = label, .ticks = Axis::Ticks::linear, .from_zero = true},
          {measured, ideal(rows, measured.points.front().y, ideal_power)}};
}

struct Round {
  double examples_per_second = 0;
  double seconds = 0;
  double exposed_seconds = 0;
};

Round time_steps(Learner& learner, int steps) {
  learner.group.barrier();
  learner.seconds = 0;
  double examples = 0;
  double exposed = 0;
  for (int step = 0; step < steps; ++step) {
    const train::StepReport report = learner.step();
    examples += report.total.weight;
    exposed += report.exposed_seconds;
  }
  const double seconds = highest(learner.group, learner.seconds);
  return {examples / seconds, seconds, mean(learner.group, exposed)};
}

// The teams take turns, so that a change in the machine's speed touches all of them.
Findings throughput_against_ranks(const Laboratory& lab, bool batch_grows) {
  const std::vector<Team> teams = make_teams(lab.context.world());
  std::vector<std::unique_ptr<Learner>> learners;
  for (const Team& team : teams) {
    Recipe recipe = lab.work.recipe;
    if (batch_grows) recipe.batch *= team.size;
    learners.push_back(team.group
                           ? std::make_unique<Learner>(lab.context, team.group, lab.work, recipe)
                           : nullptr);
    if (team.group) time_steps(*learners.back(), 3);
  }
  std::vector<std::vector<Round>> rounds(teams.size());
  for (int run = 1; run <= lab.options.runs; ++run) {
    for (std::size_t i = 0; i < teams.size(); ++i) {
      await_all(lab);
      lab.progress.show(fmt::format("run {} of {} on {}", run, lab.options.runs,
                                    count_of(teams[i].size, "rank")));
      if (learners[i]) rounds[i].push_back(time_steps(*learners[i], lab.options.steps));
    }
  }
  if (!teams.front().group) return {};

  Findings findings;
  for (std::size_t i = 0; i < teams.size(); ++i) {
    std::ranges::sort(rounds[i], {}, &Round::examples_per_second);
    const Round median = rounds[i][rounds[i].size() / 2];
    const double speedup =
        median.examples_per_second / rounds[0][rounds[0].size() / 2].examples_per_second;
    findings.rows.push_back({{"ranks", static_cast<double>(teams[i].size)},
                             {"batch", static_cast<double>(learners[i]->sampler.options().batch)},
                             {"step_ms", 1e3 * median.seconds / lab.options.steps},
                             {"exposed_ms", 1e3 * median.exposed_seconds / lab.options.steps},
                             {"examples_per_second", median.examples_per_second},
                             {"speedup", speedup},
                             {"efficiency", speedup / teams[i].size}});
  }
  findings.charts = {against_ranks("Examples a second", findings.rows, "examples_per_second", 1),
                     against_ranks("Efficiency", findings.rows, "efficiency", 0)};
  return findings;
}

// Trains until the test accuracy reaches the target, and returns the steps that took: kNever if the
// epochs or `most_steps` run out. A test costs many steps, so each comes a tenth later than the
// last.
double train_to_target(Learner& learner, const ExperimentOptions& options,
                       double most_steps = kNever) {
  const double last = std::min(
      most_steps, static_cast<double>(options.epochs * learner.sampler.batches_in_epoch()));
  for (std::uint64_t steps = 0; static_cast<double>(steps) < last;) {
    const double next = std::min(last, std::floor(1.1 * static_cast<double>(steps)) + 1);
    for (; static_cast<double>(steps) < next; ++steps) learner.step();
    if (learner.test_accuracy() >= options.target) return next;
  }
  return kNever;
}

// Over the second half of a run to the target. The first steps have a far stronger gradient, which
// would drown the rest.
double measure_noise_scale(const Laboratory& lab) {
  Recipe recipe = lab.work.recipe;
  Communicator world = lab.context.world();
  if (!recipe.trainer.reproducible)
    recipe.trainer.accumulation = std::max(2, recipe.trainer.accumulation);
  recipe.trainer.compression = train::Compression::none;
  Learner learner(lab.context, world, lab.work, recipe);
  GradientSums own;
  learner.backward = [&](train::Pass& pass) {
    const train::Tally tally = learner.mlp.backward(pass, [&](std::span<float> gradient) {
      for (const double value : gradient) own.squared_norms += value * value;
    });
    own.squared_examples += tally.weight * tally.weight;
    return tally;
  };
  std::vector<GradientSums> steps;
  learner.after_step = [&](const train::StepReport& report) {
    double sums[] = {own.squared_examples, own.squared_norms};
    world.all_reduce(sums);
    const double norm = report.gradient_norm * report.total.weight;
    steps.push_back({report.total.weight, sums[0], sums[1], norm * norm});
    own = {};
  };
  train_to_target(learner, lab.options);
  return noise_scale(std::span(steps).subspan(steps.size() / 2));
}

}  // namespace

Findings strong_scaling(const Laboratory& lab) { return throughput_against_ranks(lab, false); }

Findings weak_scaling(const Laboratory& lab) { return throughput_against_ranks(lab, true); }

Findings time_to_target(const Laboratory& lab) {
  const std::vector<Team> teams = make_teams(lab.context.world());
  std::vector<std::vector<double>> seconds(teams.size());
  std::vector<std::vector<double>> steps(teams.size());
  Recipe recipe = lab.work.recipe;
  for (int run = 1; run <= lab.options.runs; ++run, ++recipe.seed) {
    for (std::size_t i = 0; i < teams.size(); ++i) {
      await_all(lab);
      if (!teams[i].group) continue;
      lab.progress.show(fmt::format("run {} of {} on {}", run, lab.options.runs,
                                    count_of(teams[i].size, "rank")));
      Learner learner(lab.context, teams[i].group, lab.work, recipe);
      steps[i].push_back(train_to_target(learner, lab.options));
      seconds[i].push_back(steps[i].back() == kNever ? kNever
                                                     : highest(learner.group, learner.seconds));
    }
  }
  if (!teams.front().group) return {};

  Findings findings{
      .summary = {{"target", lab.options.target}, {"runs", static_cast<double>(lab.options.runs)}}};
  for (std::size_t i = 0; i < teams.size(); ++i) {
    const double time = trimmed_mean(seconds[i]);
    findings.rows.push_back(
        {{"ranks", static_cast<double>(teams[i].size)},
         {"reached", static_cast<double>(lab.options.runs - std::ranges::count(steps[i], kNever))},
         {"steps", trimmed_mean(steps[i])},
         {"seconds", time},
         {"lowest_seconds", std::ranges::min(seconds[i])},
         {"highest_seconds", std::ranges::max(seconds[i])},
         {"speedup", time == kNever ? NAN : trimmed_mean(seconds[0]) / time}});
  }
  findings.charts = {against_ranks("Seconds to the target", findings.rows, "seconds", -1),
                     against_ranks("Speed-up", findings.rows, "speedup", 1)};
  return findings;
}

Findings steps_against_batch(const Laboratory& lab) {
  Findings findings;
  for (const std::size_t batch : lab.options.batches) {
    double fewest = kNever;
    double best_rate = NAN;
    for (const double factor : {1.0, 3.0, 1 / 3.0}) {
      Recipe recipe = lab.work.recipe;
      recipe.batch = batch;
      recipe.trainer.schedule.learning_rate *= factor;
      const double rate =
          recipe.trainer_options(lab.work.data.train.size()).schedule.rate(UINT32_MAX);
      lab.progress.show(fmt::format("batch {} at rate {:.3g}", batch, rate));
      Learner learner(lab.context, lab.context.world(), lab.work, recipe);
      if (const double steps = train_to_target(learner, lab.options, fewest); steps < fewest) {
        fewest = steps;
        best_rate = rate;
      }
    }
    const auto size = static_cast<double>(batch);
    findings.rows.push_back({{"batch", size},
                             {"learning_rate", best_rate},
                             {"steps", fewest},
                             {"examples", fewest * size}});
  }

  lab.progress.show("gradient noise scale");
  const double noise = measure_noise_scale(lab);
  const double least_steps = fit_least_steps(column("", findings.rows, "steps").points, noise);
  for (ScaleResult::Row& row : findings.rows) {
    const double batch = row.front().value;
    row.push_back({"predicted_steps", least_steps * (1 + noise / batch)});
    row.push_back({"predicted_examples", least_steps * (batch + noise)});
  }
  findings.summary = {{"target", lab.options.target}, {"noise_scale", noise}};
  for (const std::string key : {"steps", "examples"}) {
    Chart chart{{"Global batch", Axis::Ticks::doubling},
                {key == "steps" ? "Steps to the target" : "Examples to the target"},
                {column("measured", findings.rows, key),
                 column("the noise scale's curve", findings.rows, "predicted_" + key)}};
    const auto [low, high] = std::ranges::minmax(chart.series[1].points, {}, &Point::y);
    chart.series.push_back(
        {fmt::format("noise scale, {:.0f}", noise), {{noise, low.y}, {noise, high.y}}});
    findings.charts.push_back(std::move(chart));
  }
  return findings;
}

}  // namespace ringfold::cli
