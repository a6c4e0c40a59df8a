// Optimizers, schedules, 16-bit training, sharding and compression.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

constexpr Sharding kShardings[] = {Sharding::none, Sharding::optimizer,
                                   Sharding::optimizer_and_gradients};
constexpr Compression kCompressions[] = {Compression::float16, Compression::bfloat16,
                                         Compression::one_bit, Compression::top_k};

double norm(const Doubles& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

Doubles noisy(std::size_t count, std::uint64_t salt, double size = 1) {
  Doubles values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = size * noise(salt, i);
  return values;
}

// One tensor under the published formulas, in double.
struct Textbook {
  void step(const Optimizer& o, bool decays, const Doubles& g, double rate, int t) {
    const double decay = decays ? o.weight_decay : 0;
    if (o.kind == OptimizerKind::sgd || o.kind == OptimizerKind::lars) {
      const bool layerwise = o.kind == OptimizerKind::lars && decays && norm(w) > 0;
      const double local = layerwise ? o.trust * norm(w) / (norm(g) + decay * norm(w)) : 1;
      for (std::size_t i = 0; i < w.size(); ++i) {
        m[i] = o.momentum * m[i] + local * (g[i] + decay * w[i]);
        w[i] -= rate * m[i];
      }
      return;
    }
    Doubles r(w.size());
    for (std::size_t i = 0; i < w.size(); ++i) {
      m[i] = o.beta1 * m[i] + (1 - o.beta1) * g[i];
      v[i] = o.beta2 * v[i] + (1 - o.beta2) * g[i] * g[i];
      r[i] = m[i] / (1 - std::pow(o.beta1, t)) /
             (std::sqrt(v[i] / (1 - std::pow(o.beta2, t))) + o.epsilon);
      if (o.kind == OptimizerKind::adamw) {
        w[i] = w[i] * (1 - rate * decay) - rate * r[i];
      } else {
        r[i] += decay * w[i];
      }
    }
    if (o.kind == OptimizerKind::adamw) return;
    const double ratio = decays && norm(w) > 0 ? norm(w) / norm(r) : 1;
    for (std::size_t i = 0; i < w.size(); ++i) w[i] -= rate * ratio * r[i];
  }

  Doubles w;
  Doubles m = Doubles(w.size());
  Doubles v = m;
};

void follow_textbook(Context& context, Communicator& world, const TrainerOptions& options) {
  const std::vector<std::size_t> sizes = {4500, 7, 2, 1, 33};
  const Tensors tensors(sizes);
  // A tensor of zeros has no trust ratio.
  std::fill_n(static_cast<float*>(tensors.model.parameters[2].values.data), 2, 0);
  const Doubles start = tensors.values();
  std::vector<Textbook> books;
  for (const double* next = start.data(); const std::size_t size : sizes) {
    books.push_back({{next, next + size}});
    next += size;
  }
  Trainer trainer(context, world, tensors.model, options);
  for (int t = 1; t <= 6; ++t) {
    // Every second gradient is clipped.
    Doubles gradient = noisy(start.size(), t, t % 2 == 0 ? 1 : 0.125);
    const StepReport report = trainer.step(1, [&](Pass& pass) {
      tensors.deliver(pass, gradient);
      return Tally{.weight = 1};
    });
    const double length = norm(gradient);
    EXPECT(distance({report.gradient_norm}, {length}) < 1e-6);
    for (double& value : gradient) value *= std::min(1.0, options.clip_norm / length);
    const double* next = gradient.data();
    for (std::size_t i = 0; i < sizes.size(); next += sizes[i++]) {
      books[i].step(options.optimizer, i % 2 == 0, {next, next + sizes[i]},
                    0.05 * std::min(t, 3) / 3, t);
    }
  }
  const Doubles actual = tensors.values();
  for (const double* next = actual.data(); const Textbook& book : books) {
    for (const double expected : book.w) EXPECT(std::abs(*next++ - expected) < 5e-7);
  }
  EXPECT(distance(actual, start) > 0.01 && trainer.find_drift().empty());
}

TEST_CASE("each optimizer follows its published formulas, sharded or not") {
  check_training(3, [](Context& context, Communicator& world) {
    using enum OptimizerKind;
    for (const OptimizerKind kind : {sgd, adamw, lars, lamb}) {
      for (const Sharding sharding : kShardings) {
        follow_textbook(context, world,
                        {.optimizer = {kind, 0.2, 0.8, 0.85, 0.95, 1e-3, 0.5},
                         .schedule = {.learning_rate = 0.05, .warmup_steps = 3},
                         .clip_norm = 10,
                         .bucket_bytes = 150,
                         .sharding = sharding});
      }
    }
  });
}

TEST_CASE("the schedule scales once, warms up and decays") {
  Schedule schedule{.learning_rate = 0.5, .base_batch = 256, .batch = 2048, .warmup_steps = 4};
  const auto rates = [&] {
    Doubles all;
    for (const int updates : {0, 1, 3, 4, 6, 7, 10, 1000}) all.push_back(schedule.rate(updates));
    return all;
  };
  CHECK(rates() == Doubles{1, 2, 4, 4, 4, 4, 4, 4});
  schedule.decay = Decay::linear;
  schedule.total_steps = 10;
  CHECK(distance(rates(), {1, 2, 4, 4, 8.0 / 3, 2, 0, 0}) < 1e-12);
  schedule.decay = Decay::cosine;
  schedule.final_fraction = 0.25;
  CHECK(distance(rates(), {1, 2, 4, 4, 3.25, 2.5, 1, 1}) < 1e-12);
}

TEST_CASE("sharding gives the unsharded run, in the predicted memory") {
  check_training(
      4,
      [](Context& context, Communicator& world) {
        constexpr std::size_t kEach = 256;
        constexpr std::size_t kAll = 12 * kEach;
        const Memory predicted[] = {{8 * kAll + 4 * kAll / 2, 4 * kAll},
                                    {(8 * kAll + 4 * kAll / 2) / 4, 4 * kAll + 4 * kEach},
                                    {(8 * kAll + 4 * kAll / 2) / 4, kAll + 3 * (4 * kEach)}};
        Doubles unsharded;
        for (int stage = 0; stage < 3; ++stage) {
          const Tensors tensors(std::vector(12, kEach), {DataType::float32, DataType::bfloat16});
          Trainer trainer(context, world, tensors.model,
                          {.bucket_bytes = 4 * kEach, .sharding = kShardings[stage]});
          for (int step = 0; step < 3; ++step) {
            trainer.step(1, [&](Pass& pass) {
              tensors.deliver(pass, noisy(kAll, 4 * step + world.rank()));
              return Tally{.weight = 1};
            });
          }
          if (stage == 0) unsharded = tensors.values();
          EXPECT(tensors.values() == unsharded);
          EXPECT(trainer.memory().optimizer_bytes == predicted[stage].optimizer_bytes);
          EXPECT(trainer.memory().gradient_bytes == predicted[stage].gradient_bytes);
          const Traffic traffic = trainer.traffic();
          EXPECT(traffic.bound_bytes == 3 * (stage == 0 ? 8 : 7) * kAll * 3 / 4);
          EXPECT(traffic.sent_bytes == traffic.bound_bytes);
        }
      },
      {.algorithm = "two_shot", .reproducible = true});
}

TEST_CASE("sharded gradients that are all open at once borrow only their own size") {
  check_training(2, [](Context& context, Communicator& world) {
    constexpr std::size_t kLarge = 4096;
    constexpr std::size_t kSmall = 16;
    std::vector<std::size_t> sizes(41, kSmall);
    sizes[0] = kLarge;
    const Tensors tensors(sizes);
    Trainer trainer(context, world, tensors.model, {.bucket_bytes = 1, .sharding = kShardings[2]});
    const std::uint64_t before = trainer.memory().gradient_bytes;
    for (const float value : {1.0F, 2.0F}) {
      trainer.step(2, [&](Pass& pass) {
        for (std::size_t i = 0; i < sizes.size(); ++i)
          std::ranges::fill(pass.gradient_as<float>(i), value);
        return Tally{.weight = 1};
      });
      EXPECT(trainer.last_gradient() == std::vector(kLarge + 40 * kSmall, value));
      // Two of the 41 buckets find a spare.
      EXPECT(trainer.memory().gradient_bytes == before + 39 * kSmall * 4);
    }
  });
}

TEST_CASE("a parameter without a gradient still decays, and a frozen tensor does not") {
  check_training(2, [](Context& context, Communicator& world) {
    float idle[] = {1};
    float frozen[] = {1};
    Trainer trainer(context, world, {{{"idle", idle}}, {{"frozen", frozen, {}, BufferSync::none}}},
                    {.optimizer = {OptimizerKind::lamb, 0x1p-10}, .schedule = {0.25}});
    trainer.step(1, [](Pass&) { return Tally{.weight = 1}; });
    EXPECT(idle[0] == 0.75F && frozen[0] == 1);
  });
}

TEST_CASE("16-bit values are widened exactly, and rounded to nearest even") {
  const DataType type = GENERATE(DataType::float16, DataType::bfloat16);
  check_training(1, [&](Context& context, Communicator& world) {
    // Every finite value, and the ties and near-ties above it.
    Doubles exact;
    Doubles between;
    for (std::uint32_t bits = 0; bits < 0xffff; ++bits) {
      const std::uint16_t pair[] = {static_cast<std::uint16_t>(bits),
                                    static_cast<std::uint16_t>(bits + 1)};
      const double low = value_at(type, reinterpret_cast<const std::byte*>(pair), 0);
      const double high = value_at(type, reinterpret_cast<const std::byte*>(pair), 1);
      if (!(std::abs(high) < 1e30) || !(std::abs(low) < 1e30) ||
          (low != 0 && std::abs(low) < 1e-30))
        continue;
      exact.push_back(low);
      if (low == 0 && type == DataType::bfloat16) continue;
      for (const double part : {0.499, 0.5, 0.501})
        between.push_back(static_cast<float>(low + part * (high - low)));
    }
    const auto step_with = [&](const Tensors& tensors, DataType gradient_type,
                               const Doubles& gradient) {
      Trainer trainer(
          context, world, tensors.model,
          {.optimizer = {OptimizerKind::sgd}, .schedule = {1}, .gradient_type = gradient_type});
      trainer.step(1, [&](Pass& pass) {
        tensors.deliver(pass, gradient);
        return Tally{.weight = 1};
      });
      return doubles(trainer.last_gradient());
    };
    EXPECT(step_with(Tensors({exact.size()}), type, exact) == exact);

    const Tensors tensors({between.size()}, {type});
    std::fill_n(static_cast<std::uint16_t*>(tensors.model.parameters[0].values.data),
                between.size(), 0);
    step_with(tensors, DataType::float32, between);
    for (double& value : between) {
      std::byte rounded[2];
      set_value(type, rounded, 0, -value);
      value = value_at(type, rounded, 0);
    }
    EXPECT(tensors.values() == between);
  });
}

TEST_CASE("master weights keep steps that 16 bits would lose, and gradients travel in 16") {
  check_training(2, [](Context& context, Communicator& world) {
    for (const Sharding sharding : kShardings) {
      BFloat16 weights[] = {{0x3f80}, {0x3f80}};
      Trainer trainer(context, world, {{{"w", weights}}},
                      {.optimizer = {.kind = OptimizerKind::sgd, .momentum = 0},
                       .schedule = {0x1p-12},
                       .gradient_type = DataType::float16,
                       .loss_scale = {4},
                       .sharding = sharding});
      for (int step = 0; step < 16; ++step) {
        trainer.step(1, [](Pass& pass) {
          std::ranges::fill(pass.gradient_as<Float16>(0), Float16{0x4400});
          return Tally{.weight = 1};
        });
      }
      EXPECT(weights[0].bits == 0x3f7f && weights[1].bits == 0x3f7f);
      EXPECT(trainer.traffic().sent_bytes == 16 * sizeof weights);
    }
  });
}

TEST_CASE("a non-finite gradient on one rank skips the step on all, and leaves no trace") {
  check_training(3, [](Context& context, Communicator& world) {
    std::vector<TrainerOptions> ways = {{.gradient_type = DataType::float16}};
    for (const Sharding sharding : kShardings) ways.push_back({.sharding = sharding});
    for (const Compression kind : kCompressions) ways.push_back({.compression = kind});
    for (const TrainerOptions& options : ways) {
      const auto train_with = [&](const Doubles& poisons) {
        const Tensors tensors({300, 5});
        Trainer trainer(context, world, tensors.model, options);
        for (const double poison : poisons) {
          const StepReport report = trainer.step(1, [&](Pass& pass) {
            Doubles gradient = noisy(305, 3 * trainer.updates() + world.rank());
            if (world.rank() == 2) gradient[17] += poison;
            tensors.deliver(pass, gradient);
            return Tally{.weight = 1};
          });
          EXPECT(report.outcome == (poison == 0 ? Outcome::updated : Outcome::not_finite));
        }
        return tensors.values();
      };
      const Doubles clean = train_with({0, 0});
      EXPECT(train_with({0, NAN, -INFINITY, 0}) == clean);
    }
  });
}

TEST_CASE("the loss scale halves on overflow and doubles after a quiet while") {
  check_training(2, [](Context& context, Communicator& world) {
    const Tensors tensors({1});
    Trainer trainer(context, world, tensors.model,
                    {.gradient_type = DataType::float16, .loss_scale = {65536, 2}});
    // At 32768 each rank's gradient fits, but their sum does not.
    for (const double scale : {65536, 32768, 16384, 16384, 32768, 16384}) {
      const StepReport report = trainer.step(1, [&](Pass& pass) {
        tensors.deliver(pass, {1});
        return Tally{.weight = 1};
      });
      EXPECT(report.loss_scale == scale);
      EXPECT((report.outcome == Outcome::updated) == (scale == 16384));
    }
    EXPECT(trainer.last_gradient()[0] == 1 && trainer.updates() == 3);
  });
}

TEST_CASE("compression sends less, and error feedback sends the rest later") {
  check_training(2, [](Context& context, Communicator& world) {
    constexpr std::size_t kCount = 1024;
    constexpr int kSteps = 100;
    const std::size_t bytes[] = {2 * kCount, 2 * kCount, kCount / 256 * 36, kCount / 4 * 8};
    Doubles expected = noisy(kCount, 0);
    for (std::size_t i = 0; i < kCount; ++i) expected[i] += noise(1, i);
    const Doubles own = noisy(kCount, world.rank());
    for (std::size_t i = 0; i < std::size(kCompressions); ++i) {
      const Tensors tensors({kCount / 2, kCount / 2});
      // The residual must follow a loss scale that changes.
      Trainer trainer(context, world, tensors.model,
                      {.combine = Combine::sum,
                       .loss_scale = {0x1p-10, 7},
                       .bucket_bytes = 1,
                       .compression = kCompressions[i],
                       .top_k_fraction = 0.25});
      Doubles mean(kCount);
      double first_error = 0;
      for (int step = 0; step < kSteps; ++step) {
        trainer.step(1, [&](Pass& pass) {
          tensors.deliver(pass, own);
          return Tally{.weight = 1};
        });
        const Doubles sent = doubles(trainer.last_gradient());
        if (step == 0) first_error = distance(sent, expected);
        for (std::size_t j = 0; j < kCount; ++j) mean[j] += sent[j] / kSteps;
      }
      // The rounding of a 16-bit sum is no rank's to feed back.
      EXPECT(first_error > 0 && distance(mean, expected) < first_error * (i < 2 ? 0.7 : 0.25));
      const Traffic traffic = trainer.traffic();
      EXPECT(traffic.sent_bytes == kSteps * bytes[i] && traffic.bound_bytes == kSteps * 4 * kCount);
      EXPECT(!traffic.optimal && traffic.excess_bytes == 0 && trainer.find_drift().empty());
    }
  });
}

TEST_CASE("what compression has held back counts the same whatever the next step's weight") {
  check_training(2, [](Context& context, Communicator& world) {
    for (const Compression kind : kCompressions) {
      // The means are the same in each run, and powers of two change no rounding.
      const auto sent_with = [&](const Doubles& weights) {
        const Tensors tensors({300, 5});
        Trainer trainer(context, world, tensors.model,
                        {.loss_scale = {16}, .bucket_bytes = 1, .compression = kind});
        for (const double weight : weights) {
          trainer.step(1, [&](Pass& pass) {
            tensors.deliver(pass, noisy(305, 2 * trainer.updates() + world.rank(), weight));
            return Tally{.weight = weight};
          });
        }
        EXPECT(trainer.updates() == weights.size());
        return doubles(trainer.last_gradient());
      };
      EXPECT(distance(sent_with({256, 1}), sent_with({1, 1})) < 1e-6);
      EXPECT(distance(sent_with({1, 256}), sent_with({1, 1})) < 1e-6);
    }
  });
}

TEST_CASE("the model learns with each compression, and a sharded optimizer") {
  check_training(3, [](Context& context, Communicator& world) {
    for (const Compression kind : kCompressions) {
      Toy toy;
      const double before = toy.mean_loss(200);
      Trainer trainer(context, world, toy.model,
                      {.schedule = {0.02},
                       .compression = kind,
                       .top_k_fraction = 0.1,
                       .sharding = Sharding::optimizer});
      Sampler sampler({.examples = 200, .batch = 40, .seed = seed()});
      take_steps(trainer, sampler, toy.backward, 60);
      EXPECT(toy.mean_loss(200) < before / 5 && trainer.find_drift().empty());
    }
  });
}

}  // namespace
}  // namespace ringfold::test
