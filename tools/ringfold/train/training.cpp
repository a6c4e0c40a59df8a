#include "train/training.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "failure.hpp"
#include "parse.hpp"
#include "ringfold/error.hpp"
#include "train/ledger.hpp"
#include "train/progress.hpp"

namespace ringfold::cli {
namespace {

using Clock = std::chrono::steady_clock;

train::Notes notes_for(const Workload& work) {
  return {{"data", fmt::format("{:016x}", work.data.fingerprint)},
          {"recipe", work.recipe.describe()}};
}

std::string describe(train::Position position) {
  return fmt::format("after {} and {}", count_of(position.epoch, "epoch"),
                     count_of(position.batch, "step"));
}

// Only rank 0 touches the file.
bool is_saved(const std::string& path, Communicator& group) {
  std::error_code ignored;
  bool saved[] = {std::filesystem::exists(path, ignored)};
  group.broadcast(saved, 0);
  return saved[0];
}

// The trainer refuses a file's contents as an invalid argument, which would exit as bad usage.
train::Notes load(Learner& learner, const std::string& path) {
  try {
    return learner.trainer.load(path, &learner.sampler);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    throw Failure(error.what());
  }
}

void resume(Learner& learner, const Workload& work, const TrainPlan& plan) {
  const std::string& path = *plan.resume;
  const bool prints = plan.prints && learner.group.rank() == 0;
  if (plan.resumes_if_saved && !is_saved(path, learner.group)) {
    if (prints) print(fmt::format("# There is no {} yet, so this is a fresh start\n", path));
    return;
  }
  train::Notes saved = load(learner, path);
  train::Notes own = notes_for(work);
  if (saved["data"] != own["data"])
    throw Failure(fmt::format("'{}' was not trained on {}", path, work.data.name));
  if (!prints) return;
  if (saved["recipe"] != own["recipe"])
    complain(fmt::format("warning: '{}' was trained otherwise: {}", path, saved["recipe"]));
  print(fmt::format("# Resumed from {} {}\n", path, describe(learner.sampler.position())));
}

void print_epoch(const EpochResult& epoch, bool first) {
  if (first) print("#  epoch       loss   accuracy    seconds   examples\n");
  print(fmt::format("{:8.5g} {:>10} {:9.2f}% {:10.3f} {:10}\n", epoch.epoch,
                    epoch.loss ? fmt::format("{:.4g}", *epoch.loss) : "-",
                    100 * epoch.test_accuracy, epoch.seconds, epoch.examples));
}

void sum_up(Learner& learner, TrainResult& result) {
  Communicator& group = learner.group;
  std::uint64_t examples = 0;
  for (const EpochResult& epoch : result.history) examples += epoch.examples;
  if (examples > 0) {
    result.examples_per_second = static_cast<double>(examples) / result.seconds;
    result.seconds_per_epoch =
        static_cast<double>(learner.data.train.size()) / result.examples_per_second;
  }
  result.test_accuracy =
      result.history.empty() ? learner.test_accuracy() : result.history.back().test_accuracy;
  result.epochs = learner.sampler.position().epoch;
  result.parameters_hash = learner.trainer.parameters_hash();
  result.traffic = learner.trainer.traffic();
  result.exposed_seconds = mean(group, result.exposed_seconds);

  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  result.peak_resident_bytes = std::uint64_t{1024} * usage.ru_maxrss;
  result.memory = learner.trainer.memory();
  for (std::uint64_t* figure : {&result.peak_resident_bytes, &result.memory.optimizer_bytes,
                                &result.memory.gradient_bytes, &result.overlapped_buckets})
    group.all_reduce(std::span(figure, 1), Op::max);
}

void judge(const TrainResult& result) {
  if (const train::Traffic& traffic = result.traffic; traffic.excess_bytes != 0) {
    throw Failure(
        fmt::format("a rank sent {} bytes more than its due: {} in all, where the bound is {}",
                    traffic.excess_bytes, traffic.sent_bytes, traffic.bound_bytes));
  }
  if (result.diverged) {
    throw Failure(
        "training diverged: the last gradient was not finite; lower --learning-rate, or use "
        "--clip-norm or --warmup-epochs");
  }
}

// Survivors may have failed at different places in advance(). It keeps its place in the members,
// and all that it does between steps can be done again, so they go back to the earliest.
class Run {
 public:
  Run(Learner& learner, const Workload& work, const TrainPlan& plan)
      : learner_(learner),
        work_(work),
        plan_(plan),
        group_(learner.group),
        ledger_(learner.sampler) {
    start_.ranks = group_.size();
    start_.ranks_outnumber_cores = work.first_crowded_size(group_) <= start_.ranks;
    start_.parameters = count_parameters(layer_widths(work.data, work.recipe.hidden));
    if (plan.min_ranks > 0 && sharded()) save();
  }

  TrainResult finish() {
    for (std::optional<Error> failure;;) {
      try {
        if (failure) recover(*failure);
        advance();
        return result_;
      } catch (const Error& error) {
        const bool of_a_rank = error.code() == ErrorCode::peer_failed ||
                               error.code() == ErrorCode::timeout ||
                               error.code() == ErrorCode::aborted;
        if (plan_.min_ranks == 0 || !of_a_rank || shrinking_) throw;
        failure = error;
      }
    }
  }

 private:
  bool prints() const { return plan_.prints && group_.rank() == 0; }
  bool sharded() const { return work_.recipe.trainer.sharding != train::Sharding::none; }
  bool has_steps_left() const {
    return learner_.sampler.position().epoch < plan_.epochs && ledger_.steps() < plan_.steps;
  }
  bool has_epoch_to_close() const {
    return closed_ < ledger_.epochs() && (ledger_.ended() || !has_steps_left());
  }

  void advance() {
    if (!reported_) {
      group_.barrier();
      while (has_epoch_to_close() || has_steps_left()) {
        has_epoch_to_close() ? close_epoch() : train_epoch();
      }
      report();
    }
    // A rank that failed now would have its launcher end rank 0 while that is still writing.
    group_.barrier();
    reported_ = true;
    // So that none leaves while another, not knowing that all is done, may need it to recover.
    if (plan_.min_ranks > 0) group_.barrier();
  }

  void train_epoch() {
    Progress progress(prints());
    while (!has_epoch_to_close()) {
      const auto [epoch, batch] = learner_.sampler.position();
      const double before = learner_.seconds;
      const train::StepReport report = learner_.step();
      ledger_.add(report, learner_.seconds - before);
      if (report.outcome != train::Outcome::updated) continue;
      progress.show(fmt::format("epoch {} of {}, step {} of {}, loss {:.4f}", epoch + 1,
                                plan_.epochs, batch + 1, learner_.sampler.batches_in_epoch(),
                                *ledger_.last().loss));
    }
  }

  void close_epoch() {
    EpochResult& epoch = ledger_.last();
    epoch.seconds = highest(group_, epoch.seconds);
    epoch.test_accuracy = learner_.test_accuracy();
    save();
    if (prints() && printed_ < ledger_.epochs()) {
      print_epoch(epoch, ledger_.epochs() == 1);
      printed_ = ledger_.epochs();
    }
    // Writing a checkpoint or a line holds rank 0 up, which is no part of a step's time.
    group_.barrier();
    closed_ = ledger_.epochs();
  }

  void save() {
    if (plan_.checkpoint)
      learner_.trainer.save(*plan_.checkpoint, &learner_.sampler, notes_for(work_));
  }

  void report() {
    if (ledger_.epochs() == 0) save();
    if (const std::string drift = learner_.trainer.find_drift(); !drift.empty())
      throw Failure(drift);
    result_ = start_;
    ledger_.fill(result_);
    result_.recoveries = recoveries_;
    sum_up(learner_, result_);
    if (group_.rank() != 0) return;
    if (plan_.report) plan_.report(result_);
    reported_ = true;
  }

  void recover(const Error& failure) {
    if (announced_ == recoveries_.size()) noticed_ = Clock::now();
    shrink(failure);
    bool reported[] = {reported_};
    group_.all_reduce(reported, Op::max);
    reported_ = reported[0];
    if (reported_) return;
    if (group_.size() < plan_.min_ranks) {
      throw Failure(fmt::format("{}; that leaves {}, and --min-ranks is {}", failure.what(),
                                count_of(group_.size(), "rank"), plan_.min_ranks));
    }
    if (const auto missed = learner_.trainer.regroup(group_, &learner_.sampler))
      ledger_.add(*missed, 0);
    if (sharded()) go_back_to_checkpoint();
    std::uint64_t closed[] = {std::min<std::uint64_t>(closed_, ledger_.epochs())};
    group_.all_reduce(closed, Op::min);
    closed_ = closed[0];
    announce();
  }

  void go_back_to_checkpoint() {
    const train::Notes notes = load(learner_, *plan_.checkpoint);
    const train::Position position = learner_.sampler.position();
    // Survivors may be a step apart, so their ledgers may differ.
    bool own[] = {notes == notes_for(work_) && ledger_.has_boundary_at(position)};
    group_.all_reduce(own, Op::min);
    if (!own[0]) {
      throw Failure(fmt::format("cannot recover from '{}': it was saved {}, and not by this run",
                                *plan_.checkpoint, describe(position)));
    }
    ledger_.rewind(position);
  }

  void shrink(const Error& failure) {
    const std::vector<int> before(group_.world_ranks().begin(), group_.world_ranks().end());
    // Nobody would ever hear that a stalled rank has ended.
    std::vector<int> stalled;
    const auto culprit = std::ranges::find(before, failure.culprit());
    if (failure.code() == ErrorCode::timeout && culprit != before.end()) {
      stalled.push_back(static_cast<int>(culprit - before.begin()));
      if (stalled[0] == group_.rank()) throw Failure(failure.what());
    }
    shrinking_ = true;
    group_ = group_.shrink({.exclude = stalled, .allow_minority = plan_.allow_minority});
    shrinking_ = false;

    Recovery recovery{.ranks_left = group_.size(), .cause = failure.what()};
    std::ranges::set_difference(before, group_.world_ranks(), std::back_inserter(recovery.lost));
    // With the same ranks, the same could happen for ever.
    if (recovery.lost.empty()) throw Failure(failure.what());
    recoveries_.push_back(std::move(recovery));
  }

  void announce() {
    for (; announced_ < recoveries_.size(); ++announced_) {
      Recovery& recovery = recoveries_[announced_];
      recovery.position = learner_.sampler.position();
      recovery.seconds = std::chrono::duration<double>(Clock::now() - noticed_).count();
      if (!prints()) continue;
      std::vector<std::string> lost(recovery.lost.size());
      std::ranges::transform(recovery.lost, lost.begin(),
                             [](int rank) { return std::to_string(rank); });
      complain(fmt::format("{}; going on without rank {}, on {}, from {}{}", recovery.cause,
                           join(lost, " and rank "), count_of(group_.size(), "rank"),
                           sharded() ? "the checkpoint " : "", describe(recovery.position)));
    }
  }

  Learner& learner_;
  const Workload& work_;
  const TrainPlan& plan_;
  Communicator& group_;
  TrainResult start_;
  TrainResult result_;
  Ledger ledger_;
  // Epochs that have been evaluated, saved and printed, and the last that this rank printed.
  std::size_t closed_ = 0;
  std::size_t printed_ = 0;
  // Whether this rank knows that the results are written.
  bool reported_ = false;

  // A failure then is this rank's own end: the others have left it out.
  bool shrinking_ = false;
  std::vector<Recovery> recoveries_;
  std::size_t announced_ = 0;
  Clock::time_point noticed_;
};

}  // namespace

void run_training(Learner& learner, const Workload& work, const TrainPlan& plan) {
  if (plan.resume) resume(learner, work, plan);
  judge(Run(learner, work, plan).finish());
}

}  // namespace ringfold::cli
