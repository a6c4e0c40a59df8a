// The fourth and the fifth check, which train for a while with the options as they are.

#include <chrono>

#include "checks.hpp"
#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct TimedRun {
  double examples_per_second = 0;
  double exposed_fraction = 0;
};

// The first step touches memory and builds plans, so it is not timed.
TimedRun time_steps(const Subject& subject, Trainer& trainer) {
  Sampler sampler(subject.options.sampler);
  trainer.step(sampler, subject.backward);
  double examples = 0;
  double exposed = 0;
  const auto start = Clock::now();
  for (int step = 0; step < subject.options.steps; ++step) {
    const StepReport report = trainer.step(sampler, subject.backward);
    examples += static_cast<double>(report.examples);
    exposed += report.exposed_seconds;
  }
  const double seconds = seconds_since(start);
  return {examples / seconds, exposed / seconds};
}

CheckResult measure_steps(const Subject& subject) {
  Team& team = subject.team;
  TimedRun alone;
  team.on_root([&] {
    Trainer trainer = subject.fresh_trainer(subject.alone, for_one_worker(subject.options.trainer));
    alone = time_steps(subject, trainer);
  });
  Trainer trainer = subject.fresh_trainer(team.group, subject.options.trainer);
  const TimedRun run = time_steps(subject, trainer);
  const Traffic traffic = trainer.traffic();
  std::uint64_t memory[] = {trainer.memory().optimizer_bytes, trainer.memory().gradient_bytes};
  team.group.all_reduce(memory, Op::max);

  const double steps = subject.options.steps + 1.0;
  return {
      .passed = traffic.excess_bytes == 0,
      .detail = traffic.excess_bytes == 0
                    ? fmt::format("{} steps were timed on all ranks and on one, at the same batch",
                                  subject.options.steps)
                    : fmt::format("a rank sent {} bytes more than its due", traffic.excess_bytes),
      .figures = {
          {"examples_per_second", run.examples_per_second},
          {"one_worker_examples_per_second", alone.examples_per_second},
          {"scaling_efficiency", run.examples_per_second / alone.examples_per_second / team.size},
          {"exposed_fraction", run.exposed_fraction},
          {"sent_bytes_per_step", static_cast<double>(traffic.sent_bytes) / steps},
          {"bound_bytes_per_step", static_cast<double>(traffic.bound_bytes) / steps},
          {"optimizer_bytes", static_cast<double>(memory[0])},
          {"gradient_bytes", static_cast<double>(memory[1])}}};
}

void train_to_quality(const Subject& subject, CheckResult& result) {
  const CheckOptions& options = subject.options;
  Team& team = subject.team;
  Trainer trainer = subject.fresh_trainer(team.group, options.trainer);
  Sampler sampler(options.sampler);
  double seconds = 0;
  double quality = 0;
  int epochs = 0;
  bool reached = false;
  for (; !reached && epochs < options.max_epochs; ++epochs) {
    const auto start = Clock::now();
    for (bool ended = false; !ended;) ended = trainer.step(sampler, subject.backward).ends_epoch;
    seconds += seconds_since(start);
    team.on_each([&] { quality = options.quality(); });
    reached = quality >= options.target_quality;
    team.group.broadcast(std::span(&reached, 1), 0);
  }
  result.figures.push_back({"quality", quality});
  if (reached) {
    result.figures.push_back({"epochs_to_quality", static_cast<double>(epochs)});
    result.figures.push_back({"seconds_to_quality", seconds});
  } else if (result.passed) {
    result.passed = false;
    result.detail = fmt::format("the quality is {:.4g} after epoch {}, short of the target of {:g}",
                                quality, epochs, options.target_quality);
  }
}

}  // namespace

CheckResult check_state(const Subject& subject) {
  Trainer trainer = subject.fresh_trainer(subject.team.group, subject.options.trainer);
  Sampler sampler(subject.options.sampler);
  std::string drift;
  int steps = 0;
  for (; steps < subject.options.steps && drift.empty(); ++steps) {
    trainer.step(sampler, subject.backward);
    drift = trainer.find_drift();
  }
  CheckResult result{.figures = {{"steps", static_cast<double>(steps)},
                                 {"updates", static_cast<double>(trainer.updates())}}};
  if (!drift.empty()) {
    result.detail = fmt::format("after step {}, {}", steps, drift);
  } else if (trainer.updates() == 0) {
    result.detail = "no step ended in an update, so nothing could drift";
  } else {
    result.passed = true;
    result.detail = "parameters, buffers, optimizer, schedule and loss scale agree after each step";
  }
  return result;
}

CheckResult check_performance(const Subject& subject) {
  CheckResult result = measure_steps(subject);
  if (subject.options.quality) train_to_quality(subject, result);
  return result;
}

}  // namespace ringfold::train::detail
