// Steps: weighted averaging, buckets, buffers, reproducible mode, traffic and failures.

#include <algorithm>
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

constexpr Sharding kShardings[] = {Sharding::none, Sharding::optimizer,
                                   Sharding::optimizer_and_gradients};

TEST_CASE("replicas start from rank 0's state") {
  check_training(3, [](Context& context, Communicator& world) {
    Toy toy({DataType::float32, DataType::bfloat16}, world.rank());
    int counter[] = {7 + world.rank()};
    toy.model.buffers.push_back({"counter", counter, {}, BufferSync::none});
    Trainer trainer(context, world, toy.model, {});
    EXPECT(toy.values() == Toy({DataType::float32, DataType::bfloat16}).values());
    EXPECT(counter[0] == 7 && trainer.find_drift().empty());
    EXPECT(trainer.last_gradient() == std::vector<float>(Toy::kCount));
  });
}

TEST_CASE("the gradient is one worker's under weights, masks, short batches and idle ranks") {
  const int ranks = GENERATE(1, 2, 3, 7);
  check_training(ranks, [](Context& context, Communicator& world) {
    for (const Sharding sharding : kShardings) {
      for (const int accumulation : {1, 3}) {
        Toy toy;
        Trainer trainer(context, world, toy.model,
                        {.accumulation = accumulation,
                         .bucket_bytes = accumulation == 1 ? kDefaultBucketBytes : 36,
                         .sharding = sharding});
        Sampler sampler({.examples = 22, .batch = 19, .seed = seed()});
        for (int step = 0; step < 3; ++step) {
          const Batch batch = sampler.peek();
          Doubles sum;
          const Tally tally = toy.sums(batch.examples, sum);
          const Doubles expected = toy.mean_gradient(batch.examples);
          const StepReport report = trainer.step(sampler, toy.backward);
          EXPECT(distance(doubles(trainer.last_gradient()), expected) < 1e-6);
          EXPECT(report.total.weight == tally.weight);
          EXPECT(distance({report.total.loss}, {tally.loss}) < 1e-12);
          EXPECT(report.examples == batch.examples.size() && report.ends_epoch == (step == 1));
          EXPECT(report.buckets == (accumulation == 1 ? 1 : 3));
        }
        EXPECT(trainer.find_drift().empty() && trainer.traffic().excess_bytes == 0);
      }
    }
  });
}

TEST_CASE("ranks with 1 and 99 tokens, or 0 and 100, give the gradient of all 100") {
  check_training(2, [](Context& context, Communicator& world) {
    for (const int few : {1, 0}) {
      for (const int passes : {1, 4}) {
        for (const Combine combine : {Combine::average, Combine::sum}) {
          const Tensors tensors({1});
          Trainer trainer(context, world, tensors.model, {.combine = combine});
          // Token t has the gradient t.
          const Indices own = world.rank() == 0 ? count_up(1, few) : count_up(1 + few, 100 - few);
          trainer.step(passes, [&](Pass& pass) {
            Tally tally;
            for (std::size_t i = pass.index(); i < own.size(); i += passes) {
              tally = {tally.loss + static_cast<double>(own[i]), tally.weight + 1};
            }
            tensors.deliver(pass, {tally.loss});
            return tally;
          });
          const double expected = combine == Combine::sum ? 5050 : 50.5;
          EXPECT(distance(doubles(trainer.last_gradient()), {expected}) < 1e-6);
        }
      }
    }
  });
}

TEST_CASE("ranks with 5, 3 and 0 batches finish together, and only real data counts") {
  check_training(3, [](Context& context, Communicator& world) {
    for (const Sharding sharding : kShardings) {
      Toy toy;
      Trainer trainer(context, world, toy.model, {.sharding = sharding});
      const int batches = std::array{5, 3, 0}[world.rank()];
      for (int step = 0;; ++step) {
        const Doubles before = toy.values();
        const Doubles expected = toy.mean_gradient(count_up(8 * step, step < 3 ? 8 : 4));
        const StepReport report = trainer.step(step < batches ? 2 : 0, [&](Pass& pass) {
          return toy.run(pass, count_up(8 * step + 4 * world.rank() + 2 * pass.index(), 2));
        });
        if (report.outcome == Outcome::no_data) {
          EXPECT(step == 5 && toy.values() == before);
          break;
        }
        EXPECT(distance(doubles(trainer.last_gradient()), expected) < 1e-6);
      }
      EXPECT(trainer.updates() == 5 && trainer.find_drift().empty());
    }
  });
}

TEST_CASE("a fully masked batch is not the end of the data") {
  check_training(2, [](Context& context, Communicator& world) {
    for (const bool reproducible : {false, true}) {
      const Toy toy;
      Trainer trainer(context, world, toy.model,
                      {.reproducible = reproducible, .micro_batches = 4});
      const auto outcome = [&](int passes, std::uint64_t example) {
        return trainer.step(passes,
                            [&](Pass& pass) {
                              return toy.run(pass, {&example, 1});
                            })
            .outcome;
      };
      EXPECT(outcome(2 * world.rank(), 4) == Outcome::no_weight);
      EXPECT(outcome(2 * world.rank(), 3) == Outcome::updated);
      EXPECT(outcome(0, 3) == Outcome::no_data && trainer.updates() == 1);
    }
  });
}

TEST_CASE("a step counts what the sampler padded and dropped") {
  check_training(2, [](Context& context, Communicator& world) {
    const Toy toy;
    Trainer trainer(context, world, toy.model, {});
    Sampler pads({.examples = 7, .batch = 5, .remainder = Remainder::pad});
    EXPECT(trainer.step(pads, toy.backward).padded == 0);
    EXPECT(trainer.step(pads, toy.backward).padded == 3);
    Sampler drops({.examples = 7, .batch = 5, .remainder = Remainder::drop});
    EXPECT(trainer.step(drops, toy.backward).dropped == 2);
  });
}

TEST_CASE("with counted passes, a model may communicate although a share is empty") {
  check_training(3, [](Context& context, Communicator& world) {
    Communicator models = world.duplicate();
    const Toy toy;
    Trainer trainer(context, world, toy.model, {.bucket_bytes = 1});
    const Batch batch = Sampler({.examples = 2, .batch = 2}).next();
    const Doubles expected = toy.mean_gradient(batch.examples);
    trainer.step(1, [&](Pass& pass) {
      const Tally tally = toy.run(pass, batch.share(world.rank(), world.size()));
      models.barrier();
      return tally;
    });
    EXPECT(distance(doubles(trainer.last_gradient()), expected) < 1e-6);
  });
}

TEST_CASE("a gradient in the model's own memory must be marked ready or unused") {
  check_training(1, [](Context& context, Communicator& world) {
    Tensors tensors({1, 1});
    const float own[] = {3};
    for (Parameter& parameter : tensors.model.parameters) parameter.gradient = own;
    Trainer trainer(context, world, tensors.model, {});
    trainer.step(1, [](Pass& pass) {
      pass.unused(1);
      pass.ready(0);
      expect_error(ErrorCode::invalid_argument, "'p0' was marked unused after",
                   [&] { pass.unused(0); });
      return Tally{.weight = 1};
    });
    EXPECT(doubles(trainer.last_gradient()) == Doubles{3, 0});
    EXPECT(trainer.step(0, [](Pass&) { return Tally(); }).outcome == Outcome::no_data);
    expect_error(ErrorCode::invalid_argument, "'p1' has a gradient of its own", [&] {
      trainer.step(1, [](Pass& pass) {
        pass.ready(0);
        return Tally{.weight = 1};
      });
    });
  });
}

TEST_CASE("a broadcast buffer advances while rank 0 is idle") {
  check_training(3, [](Context& context, Communicator& world) {
    Tensors tensors({1});
    int count[] = {0};
    tensors.model.buffers = {{"count", count, {}, BufferSync::broadcast}};
    Trainer trainer(context, world, tensors.model, {});
    trainer.step(world.rank(), [&](Pass&) {
      count[0] += 10;
      return Tally{.weight = 1};
    });
    EXPECT(count[0] == 10);
  });
}

TEST_CASE("a step refuses a sampler whose batch the rate is not scaled for") {
  check_training(1, [](Context& context, Communicator& world) {
    const Toy toy;
    Trainer trainer(context, world, toy.model, {.schedule = {.base_batch = 4, .batch = 8}});
    Sampler few({.examples = 8, .batch = 100});
    EXPECT(trainer.step(few, toy.backward).outcome == Outcome::updated);
    Sampler other({.examples = 100, .batch = 4});
    expect_error(ErrorCode::invalid_argument, "a batch of 8, but the global batch is 4",
                 [&] { trainer.step(other, toy.backward); });
  });
}

TEST_CASE("a GradientSync that is dropped in a step leaves no rank waiting") {
  check_training(2, [](Context&, Communicator& world) {
    Communicator group = world.duplicate();
    const std::size_t counts[] = {1, 1};
    float gradients[2] = {};
    const auto step = [&] {
      GradientSync sync(group, gradients, counts, {.bucket_bytes = 1});
      sync.begin(1);
      if (world.rank() == 0) sync.finish();
    };
    if (world.rank() == 0) {
      expect_error(ErrorCode::aborted, "destroyed between begin() and finish()", step);
    } else {
      step();
    }
    world.barrier();
  });
}

TEST_CASE("gradients may come in any order, from the model's own memory, or not at all") {
  check_training(2, [](Context& context, Communicator& world) {
    for (const Sharding sharding : kShardings) {
      Tensors tensors({2, 1, 0, 2, 1});
      const float own[] = {3, 4};
      tensors.model.parameters[3].gradient = own;
      Trainer trainer(context, world, tensors.model,
                      {.combine = Combine::sum, .bucket_bytes = 1, .sharding = sharding});
      for (int step = 0; step < 2; ++step) {
        trainer.step(2, [&](Pass& pass) {
          std::ranges::fill(pass.gradient_as<float>(0), 1);
          pass.ready(0);
          pass.gradient_as<float>(1)[0] = 2;
          pass.ready(3);
          if (step == 0 && world.rank() == 1) pass.gradient_as<float>(4)[0] = 5;
          return Tally{.weight = 1};
        });
        EXPECT(doubles(trainer.last_gradient()) == Doubles{4, 4, 8, 12, 16, 10.0 * (1 - step)});
      }
    }
  });
}

TEST_CASE("a bucket is reduced while the backward pass goes on") {
  check_training(2, [](Context& context, Communicator& world) {
    const Tensors tensors({1 << 15, 1 << 15, 1 << 15});
    Trainer trainer(context, world, tensors.model, {.bucket_bytes = 128 << 10});
    const StepReport report = trainer.step(1, [&](Pass& pass) {
      const std::uint64_t calls = world.statistics().calls;
      for (const int index : {2, 1}) {
        std::ranges::fill(pass.gradient_as<float>(index), 1);
        pass.ready(index);
      }
      // Only another thread can end these calls, since this one makes none.
      await([&] { return world.statistics().calls == calls + 2; });
      return Tally{.weight = 1};
    });
    EXPECT(report.buckets == 3 && report.overlapped_buckets >= 1);
  });
}

TEST_CASE("buffers are averaged by weight or broadcast, and only by an update") {
  check_training(3, [](Context& context, Communicator& world) {
    Tensors tensors({1});
    float mean[] = {0};
    double wide[] = {0};
    int steps[] = {0};
    tensors.model.buffers = {
        {"mean", mean}, {"wide", wide}, {"steps", steps, {}, BufferSync::broadcast}};
    Trainer trainer(context, world, tensors.model, {});
    for (const double gradient : {1.0, double{NAN}}) {
      trainer.step(1, [&](Pass& pass) {
        wide[0] = mean[0] += std::array{8.0F, 4.0F, NAN}[world.rank()];
        steps[0] += 1 + world.rank();
        tensors.deliver(pass, {gradient});
        return Tally{.weight = std::array{1.0, 3.0, 0.0}[world.rank()]};
      });
      EXPECT(mean[0] == 5 && wide[0] == 5 && steps[0] == 1);
    }
    steps[0] += world.rank() / 2;
    EXPECT(trainer.find_drift().starts_with("rank 2 differs from rank 0 in buffer 'steps'"));
  });
}

std::uint64_t hash_after_training(Context& context, const Communicator& group,
                                  const TrainerOptions& options) {
  Toy toy({options.gradient_type});
  Trainer trainer(context, group, toy.model, options);
  // The last batch leaves some micro-batches empty.
  Sampler sampler({.examples = 46, .batch = 20, .seed = seed()});
  take_steps(trainer, sampler, toy.backward, 4);
  EXPECT(trainer.updates() == 4);
  return trainer.parameters_hash();
}

TEST_CASE("reproducible training has the same bits on 1, 2, 4 and 8 ranks") {
  // The setting must not matter, although a ring adds in another order.
  const Options ring{.algorithm = "ring"};
  check_training(
      8,
      [](Context& context, Communicator& world) {
        std::vector<Communicator> groups;
        for (const int size : {1, 2, 4, 8}) groups.push_back(world.split(world.rank() / size));
        const TrainerOptions ways[] = {
            {.reproducible = true},
            {.optimizer = {OptimizerKind::lamb, 0.1}, .clip_norm = 0.1, .reproducible = true},
            {.gradient_type = DataType::bfloat16, .reproducible = true, .micro_batches = 16}};
        for (TrainerOptions options : ways) {
          const std::uint64_t expected = hash_after_training(context, groups[0], options);
          for (const Communicator& group : groups) {
            options.bucket_bytes = group.size() == 2 ? 1 : 40 * group.size();
            const bool shards = group.size() == 4 && options.clip_norm == 0;
            options.sharding = shards ? Sharding::optimizer : Sharding::none;
            EXPECT(hash_after_training(context, group, options) == expected);
          }
        }
        EXPECT(hash_after_training(context, groups[0], {}) !=
               hash_after_training(context, world, {}));
      },
      ring);
}

TEST_CASE("what is sent meets the bound, and a planted extra send is found") {
  const std::string algorithm = GENERATE("ring", "two_shot", "circulant", "one_shot");
  check_training(3,
                 [&](Context& context, Communicator& world) {
                   const Tensors tensors({3000});
                   Trainer trainer(context, world, tensors.model, {});
                   const auto idle = [](Pass&) { return Tally{.weight = 1}; };
                   trainer.step(1, idle);
                   const Traffic clean = trainer.traffic();
                   EXPECT(clean.bound_bytes == 16000 && clean.excess_bytes == 0);
                   EXPECT(clean.optimal == (algorithm != "one_shot"));
                   EXPECT(clean.sent_bytes == (clean.optimal ? 16000 : 24000));

                   trainer.step(1, [&](Pass& pass) {
                     float extra[1] = {};
                     if (world.rank() == 2) world.send(extra, 1);
                     if (world.rank() == 1) world.receive(extra, 2);
                     return idle(pass);
                   });
                   EXPECT(trainer.traffic().excess_bytes == 4);
                   EXPECT(trainer.traffic().sent_bytes == 2 * clean.sent_bytes + 4);
                 },
                 {.algorithm = algorithm});
}

TEST_CASE("bad options and models are refused on all ranks, and the group goes on") {
  check_training(2, [](Context& context, Communicator& world) {
    const Toy toy;
    const auto refuses = [&](const char* text, const Model& model, const TrainerOptions& options,
                             ErrorCode code = ErrorCode::invalid_argument) {
      expect_error(code, text, [&] { const Trainer unused(context, world, model, options); });
    };
    const std::pair<const char*, TrainerOptions> options[] = {
        {"learning_rate is nan", {.schedule = {.learning_rate = NAN}}},
        {"needs both", {.schedule = {.base_batch = 256}}},
        {"the steps of sgd twice", {{OptimizerKind::sgd}, {1, 4, 8}, Combine::sum}},
        {"the steps of lars twice", {{OptimizerKind::lars}, {1, 4, 8}, Combine::sum}},
        {"a decay needs", {.schedule = {.decay = Decay::cosine}}},
        {"less than 1", {.optimizer = {.beta2 = 1}}},
        {"rank 1 failed: accumulation is 0", {.accumulation = 1 - world.rank()}},
        {"gradient_type is float64", {.gradient_type = DataType::float64}},
        {"power of two", {.loss_scale = {3}}},
        {"cannot be sharded", {.compression = Compression::top_k, .sharding = kShardings[2]}},
        {"micro-batches, not 2", {.reproducible = true, .micro_batches = 1}},
        {"power of two, not 6", {.reproducible = true, .micro_batches = 6}},
        {"with accumulation", {.accumulation = 2, .reproducible = true}},
        {"with compression", {.compression = Compression::float16, .reproducible = true}},
        {"with sharded gradients", {.sharding = kShardings[2], .reproducible = true}},
        {"and clipping", {.clip_norm = 1, .sharding = kShardings[1], .reproducible = true}}};
    for (const auto& [text, bad] : options) refuses(text, toy.model, bad);

    float values[4] = {};
    int whole[1] = {};
    const Parameter good{"w", values};
    const std::pair<const char*, Model> models[] = {
        {"no parameters", {}},
        {"printable", {{{"", values}}}},
        {"two tensors named 'w'", {{good}, {{"w", whole}}}},
        {"'w' and 'tied' share memory", {{good, {"tied", std::span(values).last(1)}}}},
        {"float32 [3, 2], but has 4", {{{"w", values, {3, 2}}}}},
        {"null", {{{"w", {nullptr, 1, DataType::float32}}}}},
        {"parameter 'w' is int32", {{{"w", whole}}}},
        {"the gradient of 'w'", {{{"w", values, {}, true, whole}}}},
        {"cannot be averaged", {{good}, {{"b", whole}}}}};
    for (const auto& [text, bad] : models) refuses(text, bad, {});
    refuses("synchronised buffer 'b'", {toy.model.parameters, {{"b", values}}},
            {.reproducible = true});

    refuses("rank 1 differs from rank 0 in clip_norm: 1 against 0", toy.model,
            {.clip_norm = 1.0 * world.rank()}, ErrorCode::mismatch);
    refuses("'p0' float32 [3] decaying against 'p0' float32 [2]",
            Tensors({2U + world.rank()}).model, {}, ErrorCode::mismatch);
    const Error error = expect_error(ErrorCode::mismatch, "rank 0 differs from rank 1", [&] {
      const Trainer unused(context, world.split(0, -world.rank()), toy.model,
                           {.accumulation = 1 + world.rank()});
    });
    EXPECT(error.culprit() == 0);
  });
}

TEST_CASE("a step that fails on one rank fails on all, and changes nothing") {
  const std::pair<const char*, std::function<Tally(Pass&)>> faults[] = {
      {"no such image",
       [](Pass& pass) -> Tally {
         pass.gradient(3);
         pass.ready(3);
         throw std::runtime_error("no such image");
       }},
      {"a weight of -1", [](Pass&) { return Tally{.weight = -1}; }},
      {"no gradient 4",
       [](Pass& pass) {
         pass.gradient(4);
         return Tally();
       }},
      {"never asked",
       [](Pass& pass) {
         pass.ready(0);
         return Tally();
       }},
      {"ready twice",
       [](Pass& pass) {
         pass.gradient(0);
         pass.ready(0);
         pass.ready(0);
         return Tally();
       }},
      {"after it was marked",
       [](Pass& pass) {
         pass.gradient(0);
         pass.ready(0);
         pass.gradient(0);
         return Tally();
       }},
      {"float32, not float16",
       [](Pass& pass) {
         pass.gradient_as<Float16>(0);
         return Tally();
       }},
      {"sampler at another position", nullptr}};
  check_training(2, [&](Context& context, Communicator& world) {
    for (const auto& fault : faults) {
      Toy toy;
      float buffer[] = {1};
      toy.model.buffers = {{"buffer", buffer}};
      Trainer trainer(context, world.duplicate(), toy.model, {.bucket_bytes = 1});
      world.barrier();
      Sampler sampler({.examples = 20, .batch = 4});
      if (!fault.second) sampler.seek({0, static_cast<std::uint64_t>(world.rank())});
      const Position position = sampler.position();
      std::string message;
      try {
        trainer.step(sampler, [&](Pass& pass) {
          buffer[0] = 2;
          return world.rank() == 1 && fault.second ? fault.second(pass) : toy.backward(pass);
        });
      } catch (const std::exception& error) {
        message = error.what();
      }
      expect(message.find(fault.first) != std::string::npos, message, fault.first, __LINE__);
      EXPECT(toy.values() == Toy().values() && buffer[0] == 1);
      EXPECT(trainer.updates() == 0 && sampler.position() == position);
      world.barrier();
    }
  });
}

TEST_CASE("GradientSync sums or averages in place, by the ranks' weights") {
  check_training(3, [](Context&, Communicator& world) {
    const std::size_t counts[] = {3, 0, 1000, 5};
    std::vector<double> gradients(1008);
    for (const Combine combine : {Combine::average, Combine::sum}) {
      GradientSync sync(world, gradients, counts, {combine, 64});
      for (const double weight : {1, 0}) {
        for (std::size_t i = 0; i < 1008; ++i) gradients[i] = noise(i, 0) * world.rank();
        EXPECT(sync.begin(weight * (world.rank() == 0 ? 6 : 1)) == 8 * weight);
        for (const int index : {3, world.rank()}) sync.ready(index);
        expect_error(ErrorCode::invalid_argument, "twice", [&] { sync.ready(3); });
        sync.finish();
        const double factor = combine == Combine::sum ? 3 : weight * 3 / 8;
        for (std::size_t i = 0; i < 1008; ++i) EXPECT(gradients[i] == noise(i, 0) * factor);
      }
      expect_error(ErrorCode::invalid_argument, "rank 2 of the group has a weight of -1",
                   [&] { sync.begin(1 - world.rank()); });
      expect_error(ErrorCode::invalid_argument, "before begin()", [&] { sync.ready(0); });
    }
    expect_error(ErrorCode::invalid_argument, "cover 3 of",
                 [&] { const GradientSync unused(world, gradients, Counts(counts).first(2)); });
  });
}

}  // namespace
}  // namespace ringfold::test
