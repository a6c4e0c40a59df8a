#include "train/learner.hpp"

#include <chrono>
#include <numeric>

#include "ringfold/train/metrics.hpp"

namespace ringfold::cli {

Learner::Learner(const Context& context, const Communicator& ranks, const Workload& work,
                 const Recipe& recipe)
    : data(work.data),
      group(ranks),
      mlp(work.blas, data, recipe.hidden, recipe.seed),
      sampler(recipe.sampler_options(data.train.size())),
      trainer(context, group, mlp.model(), recipe.trainer_options(data.train.size())),
      backward([this](train::Pass& pass) { return mlp.backward(pass); }) {}

train::StepReport Learner::step() {
  const auto start = std::chrono::steady_clock::now();
  const train::StepReport report = trainer.step(sampler, backward);
  seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (after_step) after_step(report);
  return report;
}

double Learner::test_accuracy() { return cli::test_accuracy(mlp, data, group); }

double test_accuracy(Mlp& mlp, const Dataset& data, Communicator& group) {
  // Ranks take whole chunks, since the last bits of a product depend on its size.
  constexpr std::size_t kChunk = 250;
  const std::size_t count = data.test.size();
  std::vector<std::uint64_t> examples;
  std::vector<double> marks;
  for (std::size_t first = kChunk * group.rank(); first < count; first += kChunk * group.size()) {
    std::vector<std::uint64_t> chunk(std::min(kChunk, count - first));
    std::iota(chunk.begin(), chunk.end(), first);
    examples.insert(examples.end(), chunk.begin(), chunk.end());
    for (const double mark : mlp.mark(chunk)) marks.push_back(mark);
  }
  const std::vector<double> all = train::gather_metrics(group, examples, marks).values;
  return std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(count);
}

double highest(Communicator& group, double value) {
  group.all_reduce(std::span(&value, 1), Op::max);
  return value;
}

double mean(Communicator& group, double value) {
  group.all_reduce(std::span(&value, 1), Op::average);
  return value;
}

}  // namespace ringfold::cli
