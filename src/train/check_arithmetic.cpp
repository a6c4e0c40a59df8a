// The first and the third check, which set the ranks' gradient beside one worker's.

#include <algorithm>
#include <cmath>
#include <limits>

#include "accumulator.hpp"
#include "checks.hpp"
#include "errors.hpp"
#include "references.hpp"

namespace ringfold::train::detail {
namespace {

// A ReLU that rounding tips over can spoil one batch, so the median of these counts.
constexpr int kBatches = 3;
// A difference quotient is rough, but a wrong count of ranks is a factor of 2 or more.
constexpr double kSlopeTolerance = 0.2;
constexpr double kIncomparable = std::numeric_limits<double>::infinity();

double tolerance_of(const Subject& subject) {
  if (subject.options.tolerance > 0) return subject.options.tolerance;
  const auto of_type = [](DataType type) {
    return type == DataType::bfloat16 ? 3e-2 : type == DataType::float16 ? 5e-3 : 1e-4;
  };
  double tolerance = of_type(subject.options.trainer.gradient_type);
  for (const Parameter& parameter : subject.model.parameters) {
    tolerance = std::max(tolerance, of_type(parameter.values.type));
  }
  return tolerance;
}

// A pass over examples of the check's choosing.
class ChosenPass final : public Pass {
 public:
  ChosenPass(Pass& pass, Examples examples) : pass_(pass), examples_(examples) {}

  Examples examples() const override { return examples_; }
  int index() const override { return pass_.index(); }
  float loss_scale() const override { return pass_.loss_scale(); }
  Buffer gradient(std::size_t parameter) override { return pass_.gradient(parameter); }
  void ready(std::size_t parameter) override { pass_.ready(parameter); }
  void unused(std::size_t parameter) override { pass_.unused(parameter); }

 private:
  Pass& pass_;
  Examples examples_;
};

StepReport step_on(Trainer& trainer, const Backward& backward, std::span<const Examples> passes) {
  return trainer.step(static_cast<int>(passes.size()), [&](Pass& pass) {
    ChosenPass chosen(pass, passes[pass.index()]);
    return backward(chosen);
  });
}

// One step from the start.
struct Trial {
  StepReport report;
  std::vector<float> gradient;
  std::vector<float> update;
};

Trial try_step(const Subject& subject, const Communicator& ranks, const TrainerOptions& options,
               const std::function<StepReport(Trainer&)>& step) {
  Trainer trainer = subject.fresh_trainer(ranks, options);
  const std::vector<float> before = parameters_of(subject.model);
  Trial trial{step(trainer)};
  // A loss scale may have to come down first.
  while (trial.report.outcome == Outcome::not_finite &&
         trainer.loss_scale() < trial.report.loss_scale) {
    trial.report = step(trainer);
  }
  trial.gradient = trainer.last_gradient();
  trial.update = parameters_of(subject.model);
  add(before, trial.update, -1);
  return trial;
}

Trial try_passes(const Subject& subject, const Communicator& ranks, const TrainerOptions& options,
                 std::vector<Examples> passes) {
  std::erase_if(passes, [](Examples examples) { return examples.empty(); });
  return try_step(subject, ranks, options,
                  [&](Trainer& trainer) { return step_on(trainer, subject.backward, passes); });
}

Trial try_one_worker(const Subject& subject, Examples examples) {
  return try_passes(subject, subject.alone, for_one_worker(subject.options.trainer), {examples});
}

// One worker's gradient over the slope of its loss. A factor that all ranks and the one worker
// share shows nowhere else.
std::optional<double> measure_slope(const Subject& subject, Examples examples, ConstFloats start,
                                    const Trial& trial) {
  if (trial.report.outcome != Outcome::updated) return std::nullopt;
  const TrainerOptions options = for_one_worker(subject.options.trainer);
  const double divisor = options.combine == Combine::average ? trial.report.total.weight : 1;
  Trainer trainer = subject.fresh_trainer(subject.alone, options);
  return slope_ratio(subject.model, start, trial.gradient, [&](ConstFloats values) {
    subject.start.restore();
    for (const Parameter& parameter : subject.model.parameters) {
      const ConstFloats own = values.first(parameter.values.count);
      values = values.subspan(own.size());
      if (parameter.values.type == DataType::float32) {
        std::ranges::copy(own, static_cast<float*>(parameter.values.data));
      } else {
        narrow(own, parameter.values);
      }
    }
    return step_on(trainer, subject.backward, {&examples, 1}).total.loss / divisor;
  });
}

double relative(double difference, double size) {
  if (difference == 0) return 0;
  const double error = std::abs(difference / size);
  if (std::isnan(error)) return kIncomparable;
  return error;
}

struct Worst {
  double error = 0;
  std::string_view parameter;
};

// Each parameter is judged by its own norm, so that a small one cannot hide. A floor under that
// norm spares one whose elements cancel to mere rounding.
Worst worst_of(const Model& model, std::vector<float> actual, ConstFloats expected,
               double tolerance) {
  add(expected, actual, -1);
  const double floor = std::min(tolerance, 1.0) * sum_of_squares(expected);
  Worst worst;
  std::size_t first = 0;
  for (const Parameter& parameter : model.parameters) {
    const std::size_t count = parameter.values.count;
    const double size = std::max(sum_of_squares(expected.subspan(first, count)), floor);
    const double error = std::sqrt(relative(sum_of_squares({actual.data() + first, count}), size));
    if (error > worst.error) worst = {error, parameter.name};
    first += count;
  }
  return worst;
}

// How one way of taking a batch differs from one worker's.
struct Finding {
  double error = 0;
  // For when the error is too large.
  std::string cause;
};

Finding median_of(std::vector<Finding> findings) {
  std::sort(findings.begin(), findings.end(),
            [](const Finding& a, const Finding& b) { return a.error < b.error; });
  return findings[findings.size() / 2];
}

Finding compare(const Model& model, const Trial& actual, const Trial& expected, double tolerance) {
  const StepReport& ours = actual.report;
  const StepReport& theirs = expected.report;
  if (ours.outcome == Outcome::not_finite || theirs.outcome == Outcome::not_finite) {
    return {kIncomparable, "the gradient is not finite."};
  }
  const Worst worst = worst_of(model, actual.gradient, expected.gradient, tolerance);
  const double error = worst.error;
  const double ratio = ours.gradient_norm / theirs.gradient_norm;
  std::vector<float> rescaled(actual.gradient.size());
  scale(actual.gradient, rescaled, static_cast<float>(1 / ratio));
  if (worst_of(model, rescaled, expected.gradient, tolerance).error <= 0.1 * error + tolerance) {
    return {error, fmt::format("the gradient is {:.3g} times one worker's: is a sum taken for an "
                               "average, or an average for a sum?",
                               ratio)};
  }
  return {error,
          fmt::format("the gradient of '{}' differs from one worker's by {:.3g} of its norm: "
                      "does a pass take a mean, or depend on its rank or on other examples?",
                      worst.parameter, error)};
}

// No less than the gap to the next value of the type.
float spacing_at(float value, DataType type) {
  if (type == DataType::float16) return std::max(0x1p-10F * std::abs(value), 0x1p-24F);
  return (type == DataType::bfloat16 ? 0x1p-7F : 0x1p-23F) * std::abs(value);
}

// With what the formulas make of the trial's own gradient. Adam's first step is nearly the
// gradient's sign, so updates from two gradients would differ wherever an element is only rounding
// noise.
Finding compare_update(const Subject& subject, const Trial& trial, ConstFloats start,
                       double tolerance) {
  const Model& model = subject.model;
  const std::vector<float> expected =
      first_update(model, subject.options.trainer, start, trial.gradient);
  std::vector<float> actual = trial.update;
  std::size_t i = 0;
  for (const Parameter& parameter : model.parameters) {
    for (const std::size_t end = i + parameter.values.count; i < end; ++i) {
      // The new value had to be rounded.
      const float slack = spacing_at(start[i] + expected[i], parameter.values.type);
      if (std::abs(actual[i] - expected[i]) <= slack) actual[i] = expected[i];
    }
  }
  const Worst worst = worst_of(model, std::move(actual), expected, tolerance);
  return {worst.error, fmt::format("the update of '{}' differs from one worker's by {:.3g} of its "
                                   "norm: does a pass change the parameters?",
                                   worst.parameter, worst.error)};
}

// As compare(), and the tallies must add up too.
Finding compare_sums(const Model& model, const Trial& actual, const Trial& expected,
                     double tolerance) {
  const Tally& ours = actual.report.total;
  const Tally& theirs = expected.report.total;
  if (const double error = relative(ours.weight - theirs.weight, theirs.weight);
      error > tolerance) {
    return {error, fmt::format("the weights add up to {:g}, and one worker's is {:g}: a mean of "
                               "means? A pass must return sums.",
                               ours.weight, theirs.weight)};
  }
  Finding finding = compare(model, actual, expected, tolerance);
  if (const double error = relative(ours.loss - theirs.loss, theirs.loss);
      error > tolerance && finding.error <= tolerance) {
    return {error, fmt::format("the losses add up to {:g}, and one worker's is {:g}: a pass must "
                               "return their sum, without the loss scale.",
                               ours.loss, theirs.loss)};
  }
  return finding;
}

// Shares `first` up to `end` of `parts`, as one.
Examples shares(const Batch& batch, int first, int end, int parts) {
  if (first == end) return {};
  const Examples last = batch.share(end - 1, parts);
  return {batch.share(first, parts).data(), last.data() + last.size()};
}

// A way to deal out a batch: the examples that it takes, and this rank's passes.
struct Deal {
  const char* figure;
  const char* circumstance;
  Examples examples;
  std::vector<Examples> passes;
};

std::vector<Deal> deals_of(const Batch& batch, int rank, int ranks) {
  const Examples all = batch.examples;
  // Rank r takes r + 1 parts.
  const int before = rank * (rank + 1) / 2;
  const Examples growing = shares(batch, before, before + rank + 1, ranks * (ranks + 1) / 2);
  std::vector<Examples> unequal;
  if (rank == ranks - 1) {
    unequal = {shares(batch, 0, 1, 7), shares(batch, 1, 3, 7), shares(batch, 3, 7, 7)};
  }
  Batch few = batch;
  const std::size_t kept = ranks + 1;
  const std::vector<std::size_t>& starts = batch.group_starts;
  few.examples.resize(starts.empty()         ? std::min(kept, all.size())
                      : kept < starts.size() ? starts[kept]
                                             : all.size());
  const Examples own = few.share(rank, ranks);
  return {{"uneven_shares_error", "with uneven shares", all, {growing}},
          {"uneven_passes_error", "with one rank taking all, in uneven passes", all, unequal},
          {"short_batch_error",
           "with a short batch",
           all.first(few.examples.size()),
           {all.subspan(own.data() - few.examples.data(), own.size())}}};
}

}  // namespace

CheckResult check_gradients(const Subject& subject) {
  const double tolerance = tolerance_of(subject);
  TrainerOptions options = subject.options.trainer;
  options.compression = Compression::none;
  Sampler sampler(subject.options.sampler);
  std::vector<Finding> gradients(kBatches);
  std::vector<Finding> updates(kBatches);
  std::vector<double> slopes;
  double largest_norm = 0;
  for (int i = 0; i < kBatches; ++i) {
    const Batch batch = sampler.peek();
    const Trial ours = try_step(subject, subject.team.group, options, [&](Trainer& trainer) {
      sampler.seek(batch.position);
      return trainer.step(sampler, subject.backward);
    });
    subject.team.on_root([&] {
      subject.start.restore();
      const std::vector<float> start = parameters_of(subject.model);
      const Trial theirs = try_one_worker(subject, batch.examples);
      largest_norm = std::max(largest_norm, theirs.report.gradient_norm);
      gradients[i] = compare(subject.model, ours, theirs, tolerance);
      if (ours.report.outcome != Outcome::updated) return;
      updates[i] = compare_update(subject, ours, start, tolerance);
      if (const auto slope = measure_slope(subject, batch.examples, start, theirs)) {
        slopes.push_back(*slope);
      }
    });
  }

  const Finding gradient = median_of(gradients);
  const Finding update = median_of(updates);
  CheckResult result{.figures = {{"gradient_error", gradient.error},
                                 {"update_error", update.error},
                                 {"tolerance", tolerance}}};
  std::ranges::sort(slopes);
  const double slope = slopes.empty() ? 1 : slopes[slopes.size() / 2];
  if (!slopes.empty()) result.figures.push_back({"gradient_over_slope", slope});
  const char* combine = options.combine == Combine::average ? "Combine::average" : "Combine::sum";
  if (gradient.error > tolerance) {
    result.detail = fmt::format("with {}, {}", combine, gradient.cause);
  } else if (largest_norm == 0) {
    result.detail = "the gradient is zero, so nothing was compared: does a pass write it?";
  } else if (update.error > tolerance) {
    result.detail = update.cause;
  } else if (std::abs(slope - 1) > std::max(kSlopeTolerance, tolerance)) {
    result.detail = fmt::format(
        "with {}, the gradient is {:.3g} times the slope of the loss: a pass must give sums of "
        "both, with no factor for the ranks or the batch, and the loss scale on the gradient alone",
        combine, slope);
  } else {
    result.passed = true;
    result.detail = fmt::format(
        "with {}, the gradient and the update are one worker's{}{}", combine,
        subject.options.trainer.compression == Compression::none ? "" : ", without compression",
        slopes.empty() ? "; the loss is too flat or rough to confirm the gradient's size" : "");
  }
  return result;
}

CheckResult check_units(const Subject& subject) {
  const double tolerance = tolerance_of(subject);
  TrainerOptions options = for_one_worker(subject.options.trainer);
  options.sharding = subject.options.trainer.sharding;
  // A gradient that ignores the loss scale changes with it.
  if (const LossScale given = options.loss_scale;
      given.initial != 1 || given.growth_interval != 0) {
    options.loss_scale.initial *= given.initial > 0x1p-24F ? 0.5F : 2;
  }
  Team& team = subject.team;
  Sampler sampler(subject.options.sampler);
  std::vector<Deal> deals;
  std::vector<std::vector<Finding>> findings;
  for (int i = 0; i < kBatches; ++i) {
    const Batch batch = sampler.next();
    deals = deals_of(batch, team.rank, team.size);
    findings.resize(deals.size(), std::vector<Finding>(kBatches));
    for (std::size_t deal = 0; deal < deals.size(); ++deal) {
      const Trial ours = try_passes(subject, team.group, options, deals[deal].passes);
      team.on_root([&] {
        const Trial theirs = try_one_worker(subject, deals[deal].examples);
        Finding& finding = findings[deal][i] = compare_sums(subject.model, ours, theirs, tolerance);
        if (ours.report.loss_scale != theirs.report.loss_scale) {
          finding.cause += " Or is the loss scale left out?";
        }
      });
    }
  }

  CheckResult result{
      .passed = true,
      .detail = "uneven shares, uneven passes and a short batch give one worker's sums"};
  for (std::size_t deal = 0; deal < deals.size(); ++deal) {
    const Finding finding = median_of(findings[deal]);
    result.figures.push_back({deals[deal].figure, finding.error});
    if (finding.error <= tolerance || !result.passed) continue;
    result.passed = false;
    result.detail = fmt::format("{}, {}", deals[deal].circumstance, finding.cause);
  }
  return result;
}

}  // namespace ringfold::train::detail
