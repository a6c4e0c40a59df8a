#include <fmt/core.h>

#include <climits>
#include <filesystem>

#include "chart.hpp"
#include "command.hpp"
#include "failure.hpp"
#include "json.hpp"
#include "output_file.hpp"
#include "parse.hpp"
#include "train/training.hpp"

namespace ringfold::cli {
namespace {

namespace fs = std::filesystem;

TrainPlan parse_plan(const Arguments& arguments) {
  TrainPlan plan{.checkpoint = arguments.text("--checkpoint"),
                 .resume = arguments.text("--resume")};
  plan.epochs = arguments.integer("--epochs", 1, INT_MAX).value_or(plan.epochs);
  if (const auto steps = arguments.integer("--steps", 1, INT_MAX)) plan.steps = *steps;
  plan.min_ranks = arguments.integer("--min-ranks", 1, INT_MAX).value_or(0);
  plan.allow_minority = arguments.has("--allow-minority");
  if (plan.allow_minority && plan.min_ranks == 0)
    throw usage_error("--allow-minority needs --min-ranks");
  if (plan.min_ranks > 0 && arguments.integer("--zero", 0, 2) > 0 && !plan.checkpoint) {
    throw usage_error(
        "--min-ranks with --zero needs --checkpoint, as a rank takes its share of the optimizer "
        "with it");
  }
  if (plan.resume && plan.resume->empty()) {
    if (!plan.checkpoint) throw usage_error("--resume needs a file, or --checkpoint");
    plan.resume = plan.checkpoint;
    plan.resumes_if_saved = true;
  }
  return plan;
}

// A bad path should not cost an epoch, nor a forgotten --resume an earlier run.
void check_checkpoint(const std::string& path, const std::optional<std::string>& resumed) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return;
  if (!fs::is_regular_file(path, ignored))
    throw usage_error(fmt::format("--checkpoint: '{}' is not a regular file", path));
  if (!fs::is_empty(path, ignored) && !(resumed && fs::equivalent(path, *resumed, ignored))) {
    throw usage_error(
        fmt::format("--checkpoint: '{}' exists; go on from it with --resume, or remove it", path));
  }
}

std::string size_of(std::uint64_t bytes) { return format_size(static_cast<double>(bytes)); }

std::string summary(const TrainResult& result) {
  std::string text =
      fmt::format("\nTest accuracy    {:.2f}% after {}\n", 100 * result.test_accuracy,
                  count_of(result.examples_seen, "example"));
  if (result.steps > 0) {
    text += fmt::format("Throughput       {:.0f} examples/s, {:.3f} s an epoch{}\n",
                        result.examples_per_second, result.seconds_per_epoch,
                        result.ranks_outnumber_cores ? "; ranks outnumber cores" : "");
    text +=
        fmt::format("Communication    {:.3f} s exposed, {:.1f}% of the time; {} of {} overlapped\n",
                    result.exposed_seconds, 100 * result.exposed_seconds / result.seconds,
                    result.overlapped_buckets, count_of(result.buckets * result.steps, "bucket"));
    text +=
        fmt::format("Gradients sent   {} bytes by the busiest rank; the uncompressed bound is {}\n",
                    result.traffic.sent_bytes, result.traffic.bound_bytes);
  }
  text += fmt::format("Memory a rank    {} resident at most; optimizer {}, gradients {}\n",
                      size_of(result.peak_resident_bytes), size_of(result.memory.optimizer_bytes),
                      size_of(result.memory.gradient_bytes));
  if (result.skipped_steps > 0) {
    text +=
        fmt::format("Skipped          {} of {}, whose gradient was not finite; lower the rate\n",
                    result.skipped_steps, count_of(result.steps, "step"));
  }
  if (!result.recoveries.empty()) {
    text += fmt::format("Ranks left       {} of {}\n", result.recoveries.back().ranks_left,
                        result.ranks);
  }
  return text + fmt::format("Parameters hash  {:016x}\n", result.parameters_hash);
}

std::string plot(const TrainResult& result) {
  const std::string name = count_of(result.ranks, "rank");
  const Axis epochs{"Epoch", Axis::Ticks::linear};
  Chart charts[] = {{epochs, {"Test accuracy, %", Axis::Ticks::linear}, {{name}}},
                    {epochs, {"Training loss", Axis::Ticks::linear}, {{name}}}};
  for (const EpochResult& epoch : result.history) {
    charts[0].series[0].points.push_back({epoch.epoch, 100 * epoch.test_accuracy});
    if (epoch.loss) charts[1].series[0].points.push_back({epoch.epoch, *epoch.loss});
  }
  return render_svg("Training", charts);
}

int run(const Arguments& arguments) {
  Job job(arguments);
  const TrainPlan parsed = parse_plan(arguments);
  arguments.require_different_files({"--json", "--plot", "--checkpoint"});
  arguments.require_different_files({"--json", "--plot", "--resume"});
  // Only a check for now: another rank may be the one that writes them.
  for (const char* flag : {"--json", "--plot"}) job.output_file(arguments, flag);
  if (parsed.checkpoint && job.output_file(arguments, "--checkpoint"))
    check_checkpoint(*parsed.checkpoint, parsed.resume);
  const Workload work(arguments, job);

  return work.run(job, [&](const Context& context) {
    Communicator world = context.world();
    if (parsed.min_ranks > world.size()) {
      throw usage_error(fmt::format("--min-ranks is {}, but the job has {}", parsed.min_ranks,
                                    count_of(world.size(), "rank")));
    }
    Learner learner(context, world, work, work.recipe);
    TrainPlan plan = parsed;
    plan.prints = true;
    if (world.rank() == 0) {
      print(fmt::format("{}# Training on {}: {}\n", work.describe(), count_of(world.size(), "rank"),
                        work.recipe.describe()));
    }
    plan.report = [&](const TrainResult& result) {
      print(summary(result));
      if (const auto path = arguments.text("--json"))
        OutputFile("--json", *path).write(to_json(result));
      if (const auto path = arguments.text("--plot"))
        OutputFile("--plot", *path).write(plot(result));
    };
    run_training(learner, work, plan);
  });
}

}  // namespace

Command train_command() {
  return {
      .name = "train",
      .summary = "Train a small classifier on all ranks, and count what they send",
      .example = "ringfold train --ranks 2 --epochs 3 --checkpoint model.safetensors",
      .flags = training_flags(
          {{"--epochs", "N", "Train until this epoch ends, counting those before --resume [10]"},
           {"--steps", "N", "Stop after this many steps, even within an epoch"},
           {"--checkpoint", "FILE", "Save after each epoch, and at the end"},
           {"--resume", "[FILE]",
            "Go on from this checkpoint [that of --checkpoint, if it exists]"},
           {"--min-ranks", "N", "Go on without ranks that die or stall, while N are left"},
           {"--allow-minority", "",
            "Go on even if more ranks may be alive beyond a broken network"},
           {"--plot", "FILE.svg", "Plot accuracy and loss against the epoch"}}),
      .run = run,
  };
}

}  // namespace ringfold::cli
