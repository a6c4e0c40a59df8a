#include "train/recipe.hpp"

#include <fmt/core.h>

#include <climits>
#include <cmath>

#include "failure.hpp"
#include "job.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

using train::Compression;
using train::OptimizerKind;

constexpr double kFinalFraction = 0.05;
constexpr int kMostCount = 1 << 24;

// For a batch of 256.
double default_rate(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::adamw: return 1e-3;
    case OptimizerKind::lamb: return 1e-2;
    default: return 0.05;
  }
}

template <typename Enum>
std::optional<Enum> choice(const Arguments& arguments, const std::string& flag,
                           std::initializer_list<Enum> all) {
  const auto name = arguments.text(flag);
  if (!name) return std::nullopt;
  std::vector<std::string> names;
  for (const Enum value : all) names.emplace_back(to_string(value));
  return all.begin()[parse_choice(flag, *name, names)];
}

void parse_optimizer(const Arguments& arguments, train::TrainerOptions& options) {
  train::Optimizer& optimizer = options.optimizer;
  optimizer.kind =
      choice(arguments, "--optimizer",
             {OptimizerKind::sgd, OptimizerKind::adamw, OptimizerKind::lars, OptimizerKind::lamb})
          .value_or(OptimizerKind::adamw);
  optimizer.weight_decay = arguments.number("--weight-decay", 0, 1e3).value_or(0);
  // Biases take the rate without the trust ratio, so LARS must do with a rate that suits SGD.
  optimizer.trust = 0.02;
  options.schedule.learning_rate =
      arguments.number("--learning-rate", 1e-12, 1e6).value_or(default_rate(optimizer.kind));
  options.schedule.base_batch = arguments.integer("--base-batch", 1, kMostCount).value_or(0);
  options.clip_norm = arguments.number("--clip-norm", 0, 1e12).value_or(0);
}

void parse_exchange(const Arguments& arguments, train::TrainerOptions& options) {
  options.accumulation = arguments.integer("--accumulation", 1, 1 << 16).value_or(1);
  options.bucket_bytes = arguments.size("--bucket-bytes").value_or(options.bucket_bytes);
  options.compression = choice(arguments, "--compression",
                               {Compression::none, Compression::float16, Compression::bfloat16,
                                Compression::one_bit, Compression::top_k})
                            .value_or(Compression::none);
  options.top_k_fraction =
      arguments.number("--top-k-fraction", 1e-9, 1).value_or(options.top_k_fraction);
  options.sharding = static_cast<train::Sharding>(arguments.integer("--zero", 0, 2).value_or(0));
  options.reproducible = arguments.has("--reproducible");
  options.micro_batches =
      arguments.integer("--micro-batches", 1, kMaxLocalRanks).value_or(options.micro_batches);
  if (arguments.has("--top-k-fraction") && options.compression != Compression::top_k)
    throw usage_error("--top-k-fraction needs --compression top_k");
  if (arguments.has("--micro-batches") && !options.reproducible)
    throw usage_error("--micro-batches needs --reproducible; without it, use --accumulation");
}

}  // namespace

train::TrainerOptions Recipe::trainer_options(std::uint64_t examples) const {
  const std::uint64_t steps_an_epoch = (examples + batch - 1) / batch;
  const auto steps = [&](double epochs) {
    return static_cast<std::uint64_t>(std::ceil(epochs * static_cast<double>(steps_an_epoch)));
  };
  train::TrainerOptions options = trainer;
  train::Schedule& schedule = options.schedule;
  if (schedule.base_batch != 0) schedule.batch = std::min(batch, examples);
  schedule.warmup_steps = steps(warmup_epochs);
  if (decay_epochs > 0) {
    schedule.decay = train::Decay::cosine;
    schedule.total_steps = std::max(steps(decay_epochs), schedule.warmup_steps + 1);
    schedule.final_fraction = kFinalFraction;
  }
  return options;
}

train::SamplerOptions Recipe::sampler_options(std::uint64_t examples) const {
  return {.examples = examples, .batch = batch, .seed = seed};
}

std::string Recipe::describe() const {
  std::string text = fmt::format("batch {}, {} at {:g}", batch, to_string(trainer.optimizer.kind),
                                 trainer.schedule.learning_rate);
  const auto mention = [&](const char* before, auto value, const char* after = "") {
    if (value != 0) text += fmt::format("{}{:g}{}", before, static_cast<double>(value), after);
  };
  mention(" scaled from batch ", trainer.schedule.base_batch);
  mention(", warm-up to epoch ", warmup_epochs);
  mention(", cosine decay to epoch ", decay_epochs);
  mention(", weight decay ", trainer.optimizer.weight_decay);
  mention(", clipped to ", trainer.clip_norm);
  if (trainer.compression != Compression::none)
    text += fmt::format(", {} compression", to_string(trainer.compression));
  if (trainer.compression == Compression::top_k) mention(" to ", 100 * trainer.top_k_fraction, "%");
  if (trainer.reproducible) mention(", reproducible in ", trainer.micro_batches, " micro-batches");
  return text;
}

std::vector<Flag> training_flags(const std::vector<Flag>& own) {
  std::vector<Flag> flags = Job::flags_and(own);
  flags.insert(
      flags.end(),
      {{"--data", "PATH", "A folder of IDX files, or four with commas between [Fashion-MNIST]"},
       {"--hidden", "N,N...", "Widths of the hidden layers [256,128,100]"},
       {"--batch", "N", "Examples in a step, over all ranks [256]"},
       {"--seed", "N", "Of the first weights and the order of the examples [0]"},
       {"--optimizer", "NAME", "sgd, adamw, lars or lamb [adamw]"},
       {"--learning-rate", "X", "[adamw 0.001, lamb 0.01, sgd and lars 0.05]"},
       {"--base-batch", "N", "Multiply the rate by --batch over N [no scaling]"},
       {"--warmup-epochs", "X", "The rate rises until this epoch [0]"},
       {"--decay-epochs", "X", "It then falls to 5% by this epoch; 0 keeps it constant [10]"},
       {"--weight-decay", "X", "Of the weights, not the biases [0]"},
       {"--clip-norm", "X", "The greatest norm of the gradient [no limit]"},
       {"--accumulation", "N", "Passes into which a rank cuts its share of a batch [1]"},
       {"--bucket-bytes", "SIZE", "Gradients that are reduced together [25M]"},
       {"--compression", "NAME", "none, float16, bfloat16, one_bit or top_k [none]"},
       {"--top-k-fraction", "X", "The part of the gradient that top_k sends [0.01]"},
       {"--zero", "STAGE", "1 shards the optimizer, 2 also the gradients [0]"},
       {"--reproducible", "", "The same bits on any number of ranks that divides --micro-batches"},
       {"--micro-batches", "N", "With --reproducible: a power of two [8]"},
       {"--blas", "FILE", "A library that has cblas_sgemm [libopenblas.so.0]"},
       {"--json", "FILE", "Write the results as JSON"}});
  return flags;
}

Recipe parse_recipe(const Arguments& arguments) {
  Recipe recipe;
  if (const auto hidden = arguments.text("--hidden"))
    recipe.hidden = parse_counts("--hidden", *hidden);
  recipe.batch = arguments.integer("--batch", 1, kMostCount).value_or(recipe.batch);
  recipe.seed = arguments.integer("--seed", 0, INT_MAX).value_or(0);
  recipe.warmup_epochs = arguments.number("--warmup-epochs", 0, 1e6).value_or(0);
  recipe.decay_epochs = arguments.number("--decay-epochs", 0, 1e6).value_or(recipe.decay_epochs);
  if (recipe.decay_epochs > 0 && recipe.warmup_epochs >= recipe.decay_epochs) {
    throw usage_error(
        fmt::format("--warmup-epochs {:g} must be less than --decay-epochs, which is {:g}",
                    recipe.warmup_epochs, recipe.decay_epochs));
  }
  parse_optimizer(arguments, recipe.trainer);
  parse_exchange(arguments, recipe.trainer);
  return recipe;
}

std::vector<std::size_t> parse_counts(std::string_view what, const std::string& text) {
  std::vector<std::size_t> counts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    counts.push_back(parse_integer(what, text.substr(start, end - start), 1, kMostCount));
    start = end + 1;
  }
  return counts;
}

}  // namespace ringfold::cli
