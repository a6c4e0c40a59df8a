#include <cstdio>
#include <ringfold/train.hpp>

namespace train = ringfold::train;

int main() {
  const ringfold::Context context = ringfold::Context::from_environment();
  float line[2] = {};
  const train::Model model{.parameters = {{.name = "line", .values = line}}};

  // Fits y = 2x + 1. A pass gives sums over its examples, and the trainer divides.
  const train::Backward backward = [&](train::Pass& pass) {
    const std::span<float> gradient = pass.gradient_as<float>(0);
    gradient[0] = gradient[1] = 0;
    train::Tally tally;
    for (const std::uint64_t example : pass.examples()) {
      const float x = static_cast<float>(example) / 500 - 1;
      const float miss = line[0] * x + line[1] - (2 * x + 1);
      gradient[0] += pass.loss_scale() * miss * x;
      gradient[1] += pass.loss_scale() * miss;
      tally.loss += miss * miss / 2;
      tally.weight += 1;
    }
    pass.ready(0);
    return tally;
  };
  const train::TrainerOptions options{.optimizer = {.kind = train::OptimizerKind::sgd},
                                      .schedule = {.learning_rate = 0.1}};
  const train::SamplerOptions data{.examples = 1000, .batch = 64};

  int passed = 0;
  for (const auto& check : run_checks(context, context.world(), model, backward, {options, data})) {
    if (!check.passed) std::printf("%s: %s\n", check.name.c_str(), check.detail.c_str());
    passed += check.passed;
  }

  train::Trainer trainer(context, context.world(), model, options);
  train::Sampler sampler(data);
  while (sampler.position().epoch < 10) trainer.step(sampler, backward);
  std::printf("rank %d: y = %.2f x + %.2f, and %d checks passed\n", context.world().rank(), line[0],
              line[1], passed);
}
