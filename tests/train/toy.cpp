#include "tests/train/toy.hpp"

#include <cmath>
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"

namespace ringfold::test {

std::string run_training(int size, const std::function<void(Context&, Communicator&)>& body,
                         const Options& options, Ranks kind) {
  MemoryStore store;
  return run_ranks(size, kind, [&](int rank) {
    Context context = start_context(store, rank, size, on_loopback(options));
    Communicator world = context.world();
    body(context, world);
  });
}

void check_training(int size, const std::function<void(Context&, Communicator&)>& body,
                    const Options& options) {
  const std::string failures = run_training(size, body, options);
  INFO(failures);
  CHECK(failures.empty());
}

double noise(std::uint64_t a, std::uint64_t b) {
  static const std::uint64_t kSeed = seed();
  std::uint64_t bits = kSeed;
  for (const std::uint64_t part : {a, b, a}) {
    bits = (bits + part + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 29;
  }
  return static_cast<double>(bits >> 40) * 0x1p-23 - 1;
}

double distance(const Doubles& actual, const Doubles& expected) {
  EXPECT(actual.size() == expected.size());
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

Doubles doubles(const std::vector<float>& values) { return {values.begin(), values.end()}; }

Tensors::Tensors(const std::vector<std::size_t>& sizes, const std::vector<DataType>& types,
                 int salt) {
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const Buffer values(memory_.emplace_back(sizes[index]).data(), sizes[index],
                        types[index % types.size()]);
    for (std::size_t i = 0; i < values.count; ++i) {
      set_value(values.type, static_cast<std::byte*>(values.data), i,
                0.3 * noise(~index - 100 * salt, i));
    }
    model.parameters.push_back(
        {.name = "p" + std::to_string(index), .values = values, .decays = index % 2 == 0});
  }
}

Doubles Tensors::values() const {
  Doubles all;
  for (const train::Parameter& parameter : model.parameters) {
    const Buffer& values = parameter.values;
    for (std::size_t i = 0; i < values.count; ++i) {
      all.push_back(value_at(values.type, static_cast<const std::byte*>(values.data), i));
    }
  }
  return all;
}

void Tensors::deliver(train::Pass& pass, const Doubles& gradient) const {
  std::size_t first = gradient.size();
  for (std::size_t index = model.parameters.size(); index-- > 0;) {
    const Buffer out = pass.gradient(index);
    first -= out.count;
    for (std::size_t i = 0; i < out.count; ++i) {
      set_value(out.type, static_cast<std::byte*>(out.data), i,
                gradient[first + i] * pass.loss_scale());
    }
    pass.ready(index);
  }
}

Toy::Toy(const std::vector<DataType>& types, int salt)
    : Tensors({kHidden * kInputs, kHidden, kHidden, 1}, types, salt) {
  model.parameters[0].shape = {kHidden, kInputs};
}

double Toy::weight_of(std::uint64_t example) { return std::pow((example + 1) % 5, 2) / 2; }

train::Tally Toy::sums(std::span<const std::uint64_t> examples, Doubles& gradient) const {
  constexpr std::size_t kBias = kHidden * kInputs;
  constexpr std::size_t kOutput = kBias + kHidden;
  const Doubles w = values();
  gradient.assign(kCount, 0);
  train::Tally tally;
  for (const std::uint64_t example : examples) {
    double x[kInputs];
    for (std::size_t i = 0; i < kInputs; ++i) x[i] = noise(example, i);
    double hidden[kHidden];
    double miss = w.back() - (x[0] - x[1] + 0.5);
    for (std::size_t h = 0; h < kHidden; ++h) {
      hidden[h] = std::tanh(std::inner_product(x, x + kInputs, &w[h * kInputs], w[kBias + h]));
      miss += w[kOutput + h] * hidden[h];
    }
    const double weight = weight_of(example);
    tally = {tally.loss + weight * miss * miss / 2, tally.weight + weight};
    gradient.back() += weight * miss;
    for (std::size_t h = 0; h < kHidden; ++h) {
      const double back = weight * miss * w[kOutput + h] * (1 - hidden[h] * hidden[h]);
      gradient[kOutput + h] += weight * miss * hidden[h];
      gradient[kBias + h] += back;
      for (std::size_t i = 0; i < kInputs; ++i) gradient[h * kInputs + i] += back * x[i];
    }
  }
  return tally;
}

Doubles Toy::mean_gradient(std::span<const std::uint64_t> examples) const {
  Doubles gradient;
  const double weight = sums(examples, gradient).weight;
  for (double& value : gradient) value = weight > 0 ? value / weight : 0;
  return gradient;
}

double Toy::mean_loss(std::uint64_t count) const {
  Doubles ignored;
  const train::Tally tally = sums(count_up(0, count), ignored);
  return tally.loss / tally.weight;
}

train::Tally Toy::run(train::Pass& pass, std::span<const std::uint64_t> examples) const {
  Doubles gradient;
  const train::Tally tally = sums(examples, gradient);
  deliver(pass, gradient);
  return tally;
}

Indices count_up(std::uint64_t first, std::uint64_t count) {
  Indices all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

void take_steps(train::Trainer& trainer, train::Sampler& sampler, const train::Backward& backward,
                int steps) {
  for (int step = 0; step < steps; ++step) trainer.step(sampler, backward);
}

}  // namespace ringfold::test
