#include "train/training.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <filesystem>

#include "failure.hpp"
#include "train/progress.hpp"

namespace ringfold::cli {
namespace {

train::Notes notes_for(const Workload& work) {
  return {{"data", fmt::format("{:016x}", work.data.fingerprint)},
          {"recipe", work.recipe.describe()}};
}

void resume(Replica& replica, const Workload& work, const std::string& path, bool prints) {
  train::Notes saved = replica.trainer.load(path, &replica.sampler);
  train::Notes own = notes_for(work);
  if (saved["data"] != own["data"])
    throw Failure(fmt::format("'{}' was not trained on {}", path, work.data.name));
  if (!prints) return;
  if (saved["recipe"] != own["recipe"])
    complain(fmt::format("warning: '{}' was trained otherwise: {}", path, saved["recipe"]));
  const auto [epoch, batch] = replica.sampler.position();
  print(fmt::format("# Resumed from {} after {} and {}\n", path, count_of(epoch, "epoch"),
                    count_of(batch, "step")));
}

// What the sampler has handed out to reach its position.
std::uint64_t examples_before(const train::Sampler& sampler) {
  const auto [epoch, batch] = sampler.position();
  return epoch * sampler.options().examples + batch * sampler.options().batch;
}

// Trains to the end of the epoch or of the plan, and adds to the totals.
EpochResult train_epoch(Replica& replica, const TrainPlan& plan, TrainResult& totals) {
  const std::uint64_t batches = replica.sampler.batches_in_epoch();
  Progress progress(plan.prints);
  EpochResult epoch;
  train::Tally tally;
  // Writing a checkpoint or a line holds rank 0 up, which is no part of a step's time.
  replica.group.barrier();
  const double start = replica.seconds;
  for (bool ended = false; !ended && totals.steps < plan.steps; ++totals.steps) {
    const train::Position at = replica.sampler.position();
    const train::StepReport report = replica.step();
    ended = report.ends_epoch;
    // Each example weighs 1, so this counts what the ranks' passes took.
    epoch.examples += static_cast<std::uint64_t>(report.total.weight);
    epoch.epoch = static_cast<double>(at.epoch) +
                  static_cast<double>(at.batch + 1) / static_cast<double>(batches);
    totals.exposed_seconds += report.exposed_seconds;
    totals.buckets = report.buckets;
    totals.overlapped_buckets += report.overlapped_buckets;
    if (report.outcome != train::Outcome::updated) {
      ++totals.skipped_steps;
      continue;
    }
    tally = {tally.loss + report.total.loss, tally.weight + report.total.weight};
    epoch.loss = tally.loss / tally.weight;
    progress.show(fmt::format("epoch {} of {}, step {} of {}, loss {:.4f}", at.epoch + 1,
                              plan.epochs, at.batch + 1, batches, *epoch.loss));
  }
  epoch.seconds = highest(replica.group, replica.seconds - start);
  epoch.test_accuracy = replica.test_accuracy();
  return epoch;
}

void print_epoch(const EpochResult& epoch, bool first) {
  if (first) print("#  epoch       loss   accuracy    seconds   examples\n");
  print(fmt::format("{:8.5g} {:>10} {:9.2f}% {:10.3f} {:10}\n", epoch.epoch,
                    epoch.loss ? fmt::format("{:.4g}", *epoch.loss) : "-",
                    100 * epoch.test_accuracy, epoch.seconds, epoch.examples));
}

void sum_up(Replica& replica, TrainResult& result) {
  Communicator& group = replica.group;
  std::uint64_t examples = 0;
  for (const EpochResult& epoch : result.history) {
    examples += epoch.examples;
    result.seconds += epoch.seconds;
  }
  result.examples_seen += examples;
  if (examples > 0) {
    result.examples_per_second = static_cast<double>(examples) / result.seconds;
    result.seconds_per_epoch =
        static_cast<double>(replica.data.train.size()) / result.examples_per_second;
  }
  result.test_accuracy =
      result.history.empty() ? replica.test_accuracy() : result.history.back().test_accuracy;
  result.epochs = replica.sampler.position().epoch;
  result.parameters_hash = replica.trainer.parameters_hash();
  result.traffic = replica.trainer.traffic();
  result.exposed_seconds = mean(group, result.exposed_seconds);

  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  result.peak_resident_bytes = std::uint64_t{1024} * usage.ru_maxrss;
  result.memory = replica.trainer.memory();
  for (std::uint64_t* figure : {&result.peak_resident_bytes, &result.memory.optimizer_bytes,
                                &result.memory.gradient_bytes, &result.overlapped_buckets})
    group.all_reduce(std::span(figure, 1), Op::max);
}

void require_within_bound(const train::Traffic& traffic) {
  if (traffic.excess_bytes == 0) return;
  throw Failure(
      fmt::format("a rank sent {} bytes more than its due: {} in all, where the bound is {}",
                  traffic.excess_bytes, traffic.sent_bytes, traffic.bound_bytes));
}

// Only rank 0 touches the file.
bool is_saved(const std::string& path, Communicator& group) {
  std::error_code ignored;
  bool saved[] = {std::filesystem::exists(path, ignored)};
  group.broadcast(saved, 0);
  return saved[0];
}

}  // namespace

void run_training(Replica& replica, const Workload& work, const TrainPlan& plan) {
  TrainResult result{.ranks = replica.group.size()};
  result.ranks_outnumber_cores = work.first_crowded_size(replica.group) <= result.ranks;
  result.parameters = count_parameters(layer_widths(work.data, work.recipe.hidden));
  if (plan.resume && (!plan.resumes_if_saved || is_saved(*plan.resume, replica.group))) {
    resume(replica, work, *plan.resume, plan.prints);
  } else if (plan.resume && plan.prints) {
    print(fmt::format("# There is no {} yet, so this is a fresh start\n", *plan.resume));
  }
  result.examples_seen = examples_before(replica.sampler);

  const auto save = [&] {
    if (plan.checkpoint) replica.trainer.save(*plan.checkpoint, &replica.sampler, notes_for(work));
  };
  while (replica.sampler.position().epoch < plan.epochs && result.steps < plan.steps) {
    result.history.push_back(train_epoch(replica, plan, result));
    save();
    if (plan.prints) print_epoch(result.history.back(), result.history.size() == 1);
  }
  if (result.history.empty()) save();
  if (const std::string drift = replica.trainer.find_drift(); !drift.empty()) throw Failure(drift);
  sum_up(replica, result);
  if (plan.report) plan.report(result);
  // A rank that failed now would have its launcher end rank 0 while that is still writing.
  replica.group.barrier();
  require_within_bound(result.traffic);
}

}  // namespace ringfold::cli
