#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

const SamplerOptions kData{.examples = 50, .batch = 16};

// With state of every kind: master weights, a buffer, a schedule and a loss scale that moves.
struct Learner {
  Learner(const Context& context, const Communicator& group, const TrainerOptions& options)
      : counts_passes(!options.reproducible),
        trainer(context, group, model_for(options), completed(options)) {}

  Model model_for(const TrainerOptions& options) {
    const BufferSync sync = options.reproducible ? BufferSync::none : BufferSync::broadcast;
    Model model{toy.model.parameters};
    // A rank that only sends these can finish a step in which the others fail.
    for (int& count : passes) {
      model.buffers.push_back({.name = "passes" + std::to_string(&count - passes),
                               .values = std::span(&count, 1),
                               .sync = sync});
    }
    return model;
  }
  static TrainerOptions completed(TrainerOptions options) {
    options.schedule = {.learning_rate = 0.01, .warmup_steps = 20};
    options.loss_scale.growth_interval = 7;
    options.bucket_bytes = 64;
    return options;
  }
  StepReport step() {
    return trainer.step(sampler, [&](Pass& pass) {
      for (int& count : passes) count += counts_passes ? 1 : 0;
      return toy.backward(pass);
    });
  }
  void take(int steps) {
    while (steps-- > 0) step();
  }
  bool equals(const Learner& other) const {
    return toy.values() == other.toy.values() && std::ranges::equal(passes, other.passes) &&
           trainer.updates() == other.trainer.updates() &&
           trainer.loss_scale() == other.trainer.loss_scale() &&
           sampler.position() == other.sampler.position();
  }

  Toy toy{{DataType::float32, DataType::bfloat16}};
  int passes[12] = {};
  bool counts_passes;
  Sampler sampler{kData};
  Trainer trainer;
};

}  // namespace

TEST_CASE("regroup brings a rank that is a step behind up to the others") {
  check_training(3, [](Context& context, Communicator& world) {
    const Communicator alone = world.split(world.rank());
    Learner own(context, alone, {});
    Learner ahead(context, alone, {});
    own.take(world.rank() == 1 ? 7 : 6);
    ahead.take(6);
    const StepReport last = ahead.step();

    const std::optional<StepReport> missed = own.trainer.regroup(world, &own.sampler);
    EXPECT(missed.has_value() == (world.rank() != 1));
    EXPECT(!missed || missed->total.loss == last.total.loss);
    EXPECT(own.equals(ahead));
    EXPECT(own.trainer.find_drift().empty());
    // The optimizer shows in the steps that follow.
    EXPECT(!own.trainer.regroup(alone, &own.sampler));
    own.take(3);
    ahead.take(3);
    EXPECT(own.equals(ahead));
  });
}

TEST_CASE("aborts at any moment, in regroup too, leave no trace in a run") {
  const Compression compression = GENERATE(Compression::none, Compression::top_k);
  check_training(3, [&](Context& context, Communicator& world) {
    constexpr int kSteps = 300;
    const TrainerOptions options{.compression = compression, .top_k_fraction = 0.1};
    Learner unbroken(context, world, options);
    double expected_loss = 0;
    for (int step = 0; step < kSteps; ++step) expected_loss += unbroken.step().total.loss;

    Learner broken(context, world, options);
    std::minstd_rand random(seed());
    double loss = 0;
    int done[] = {0};
    for (int round = 0; done[0] == 0; ++round) {
      Communicator group = world.duplicate();
      const std::chrono::microseconds delay(random() % 2000);
      std::jthread saboteur([&] {
        std::this_thread::sleep_for(delay);
        if (round % world.size() == world.rank() && round < 100) group.abort();
      });
      try {
        if (const auto missed = broken.trainer.regroup(group, &broken.sampler)) {
          loss += missed->total.loss;
        }
        while (broken.sampler.position() != unbroken.sampler.position())
          loss += broken.step().total.loss;
        done[0] = 1;
      } catch (const Error& error) {
        EXPECT(error.code() == ErrorCode::aborted);
      }
      world.all_reduce(done, Op::min);
    }
    EXPECT(broken.equals(unbroken));
    EXPECT(loss == expected_loss);
  });
}

TEST_CASE("the manual's loop outlives a death at the end of a run", "[unsanitized]") {
  enum class Moment : std::uint8_t { last_step, before_save, after_save, done };
  const Moment fatal =
      GENERATE(Moment::last_step, Moment::before_save, Moment::after_save, Moment::done);
  const int victim = GENERATE(0, 2);
  const std::string path =
      std::filesystem::temp_directory_path() / ("ringfold-last-" + std::to_string(::getpid()));
  const auto body = [&](Context& context, Communicator& world) {
    const auto reach = [&](Moment moment) {
      if (moment == fatal && world.rank() == victim) ::_exit(0);
    };
    Communicator group = world;
    Learner learner(context, group, {});
    Trainer& trainer = learner.trainer;
    Sampler& sampler = learner.sampler;
    for (bool failed = false, done = false;; failed = true) {
      if (failed) group = group.shrink();
      try {
        if (failed) {
          bool any[] = {done};
          group.all_reduce(any, Op::max);
          done = any[0];
          if (!done) trainer.regroup(group, &sampler);
        }
        if (!done) {
          while (sampler.position().epoch < 1) {
            if (sampler.position().batch + 1 == sampler.batches_in_epoch())
              reach(Moment::last_step);
            learner.step();
          }
          reach(Moment::before_save);
          trainer.save(path, &sampler);
          reach(Moment::after_save);
        }
        group.barrier();
        done = true;
        reach(Moment::done);
        group.barrier();
        break;
      } catch (const Error& error) {
        if (error.code() != ErrorCode::peer_failed && error.code() != ErrorCode::aborted) throw;
      }
    }
    const int self[] = {group.rank()};
    Learner saved(context, group.subgroup(self), {});
    saved.trainer.load(path, &saved.sampler);
    EXPECT(saved.sampler.position().epoch == 1 && saved.equals(learner));
  };
  CHECK(run_training(3, body, {}, Ranks::processes) == "");
  std::filesystem::remove(path);
}

TEST_CASE("a reproducible run keeps its bits on any number of survivors") {
  check_training(8, [](Context& context, Communicator& world) {
    const TrainerOptions options{.reproducible = true};
    Learner unbroken(context, world.split(world.rank()), options);
    unbroken.take(6);
    Learner shrinking(context, world, options);
    for (const int size : {7, 5, 3}) {
      // The first ranks go.
      const bool stays = world.rank() >= world.size() - size;
      const Communicator left = world.split(stays ? 0 : kNoColor);
      if (!stays) continue;
      shrinking.trainer.regroup(left, &shrinking.sampler);
      shrinking.take(2);
      if (size == 3) EXPECT(shrinking.equals(unbroken));
    }
    world.barrier();
  });
}

TEST_CASE("a sharded trainer goes on after regroup only from a checkpoint") {
  const std::string path =
      std::filesystem::temp_directory_path() / ("ringfold-regroup-" + std::to_string(::getpid()));
  check_training(4, [&](Context& context, Communicator& world) {
    const TrainerOptions options{.sharding = Sharding::optimizer, .reproducible = true};
    Learner unbroken(context, world, options);
    unbroken.take(5);
    Learner broken(context, world, options);
    broken.take(2);
    broken.trainer.save(path, &broken.sampler);
    broken.take(2);
    if (const Communicator left = world.split(world.rank() > 0 ? 0 : kNoColor)) {
      EXPECT(!broken.trainer.regroup(left, &broken.sampler));
      expect_error(ErrorCode::invalid_argument, "load a checkpoint", [&] { broken.step(); });
      expect_error(ErrorCode::invalid_argument, "load a checkpoint",
                   [&] { broken.trainer.save(path, nullptr); });
      broken.trainer.load(path, &broken.sampler);
      broken.take(3);
      EXPECT(broken.equals(unbroken));
    }
    world.barrier();
  });
  std::filesystem::remove(path);
}

}  // namespace ringfold::test
