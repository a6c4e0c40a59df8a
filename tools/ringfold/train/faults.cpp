#include "train/faults.hpp"

#include <memory>

namespace ringfold::cli {
namespace {

using Order = std::vector<std::uint64_t>;

Order epoch_order(train::SamplerOptions options, std::uint64_t epoch) {
  options.batch = options.examples;
  train::Sampler sampler(options);
  sampler.seek({.epoch = epoch});
  return sampler.next().examples;
}

// Deals `count` cards from `order` to the ranks in turn, and starts again if it runs out.
Order deal(const Order& order, std::size_t count, const Communicator& group) {
  Order hand;
  for (std::size_t i = group.rank(); i < count; i += group.size())
    hand.push_back(order[i % order.size()]);
  return hand;
}

// As PyTorch's DistributedSampler does, to give all ranks equally many.
void pad_shards(Subject& subject, Mlp& /*mlp*/, const Communicator& group) {
  // If the ranks divide the examples there is nothing to pad, so one is left out.
  train::SamplerOptions& sampler = subject.options.sampler;
  const std::size_t ranks = group.size();
  if (sampler.examples % ranks == 0) --sampler.examples;
  subject.options.loader = [=](std::uint64_t epoch) {
    return deal(epoch_order(sampler, epoch), (sampler.examples + ranks - 1) / ranks * ranks, group);
  };
}

void never_reshuffle(Subject& subject, Mlp& /*mlp*/, const Communicator& group) {
  subject.options.loader = [sampler = subject.options.sampler, group](std::uint64_t /*epoch*/) {
    return deal(epoch_order(sampler, 0), sampler.examples, group);
  };
}

void average_means(Subject& subject, Mlp& mlp, const Communicator& /*group*/) {
  subject.backward = [&mlp](train::Pass& pass) {
    const auto count = static_cast<float>(pass.examples().size());
    const train::Tally sums = mlp.backward(pass, [&](std::span<float> gradient) {
      for (float& value : gradient) value /= count;
    });
    return train::Tally{sums.loss / count, 1};
  };
}

// Each rank takes its own mean, and the ranks' are added.
void add_means(Subject& subject, Mlp& mlp, const Communicator& group) {
  average_means(subject, mlp, group);
  subject.options.trainer.combine = train::Combine::sum;
}

// Like a normalisation layer's, but nothing makes the ranks agree on it.
void keep_local_statistic(Subject& subject, Mlp& mlp, const Communicator& /*group*/) {
  const auto running = std::make_shared<double>();
  subject.model.buffers.push_back({.name = "running_loss",
                                   .values = std::span(running.get(), 1),
                                   .sync = train::BufferSync::none});
  subject.backward = [&mlp, running](train::Pass& pass) {
    const train::Tally sums = mlp.backward(pass);
    *running += 0.1 * (sums.loss / sums.weight - *running);
    return sums;
  };
}

}  // namespace

std::vector<Fault> all_faults() {
  return {{"padding", 2, pad_shards},
          {"no_reshuffle", 1, never_reshuffle},
          {"mean_of_means", 2, average_means},
          {"sum_for_average", 2, add_means},
          {"drifting_buffer", 2, keep_local_statistic}};
}

}  // namespace ringfold::cli
