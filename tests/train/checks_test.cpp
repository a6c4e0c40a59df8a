// The five checks pass a sound model, and catch what is planted in one.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

enum Check : std::uint8_t { kGradients, kSampler, kUnits, kState, kPerformance };

struct Subject {
  Subject(Context& own_context, Communicator& own_world, DataType type = DataType::float32)
      : context(own_context), world(own_world), toy({type}) {}

  std::vector<CheckResult> check() {
    const Doubles before = toy.values();
    std::vector<CheckResult> results = run_checks(context, world, toy.model, backward, options);
    EXPECT(results.size() == 5 && toy.values() == before);
    return results;
  }

  // `text` is in the detail of the failing check, and `others` are all else that may fail.
  void expect_caught(Check failing, const std::string& text, std::vector<int> others = {}) {
    const std::vector<CheckResult> results = check();
    const std::string& detail = results[failing].detail;
    expect(detail.find(text) != std::string::npos, text + " in: " + detail, __FILE__, __LINE__);
    EXPECT(!results[failing].passed);
    others.push_back(failing);
    for (int i = 0; i < 5; ++i) {
      expect(results[i].passed || std::ranges::count(others, i) > 0, results[i].detail, __FILE__,
             __LINE__);
    }
  }

  // Deals `count` examples of an epoch's order to the ranks in turn, and starts again if need be.
  Indices deal(std::uint64_t epoch, std::size_t count, std::uint64_t order_seed = 0) const {
    Sampler sampler({options.sampler.examples, options.sampler.examples, order_seed});
    sampler.seek({epoch, 0});
    const Indices order = sampler.next().examples;
    Indices hand;
    for (std::size_t i = world.rank(); i < count; i += world.size())
      hand.push_back(order[i % order.size()]);
    return hand;
  }

  // The sound pass, with what `change` does to its sums.
  void alter(const std::function<void(Pass&, Doubles&, Tally&)>& change) {
    backward = [this, change](Pass& pass) {
      Doubles gradient;
      Tally tally = toy.sums(pass.examples(), gradient);
      change(pass, gradient, tally);
      toy.deliver(pass, gradient);
      return tally;
    };
  }

  Context& context;
  Communicator& world;
  Toy toy;
  Backward backward = toy.backward;
  CheckOptions options{.trainer = {.schedule = {0.02}},
                       .sampler = {.examples = 100, .batch = 24, .seed = seed()},
                       .steps = 3};
};

void with_subject(int ranks, const std::function<void(Subject&)>& body) {
  check_training(ranks, [&](Context& context, Communicator& world) {
    Subject subject(context, world);
    body(subject);
  });
}

double figure(const CheckResult& result, const std::string& name) {
  const auto found = std::ranges::find(result.figures, name, &Figure::name);
  EXPECT(found != result.figures.end());
  return found->value;
}

void divide(Doubles& gradient, double divisor) {
  for (double& value : gradient) value /= divisor;
}

void take_mean(Pass& /*pass*/, Doubles& gradient, Tally& tally) {
  const double weight = std::max(tally.weight, 0.5);
  divide(gradient, weight);
  tally = {tally.loss / weight, 1};
}

TEST_CASE("a sound model passes the five checks, in order, on all ranks") {
  const int ranks = GENERATE(1, 3);
  with_subject(ranks, [&](Subject& subject) {
    subject.options.quality = [&] { return -subject.toy.mean_loss(100); };
    subject.options.target_quality = subject.options.quality() / 2;
    const std::vector<CheckResult> results = subject.check();
    std::string names;
    for (const CheckResult& result : results) {
      expect(result.passed, result.detail, __FILE__, __LINE__);
      names += result.name + " ";
    }
    EXPECT(names == "gradients sampler units state performance ");
    const CheckResult& last = results[kPerformance];
    for (const char* name : {"examples_per_second", "scaling_efficiency", "seconds_to_quality"}) {
      EXPECT(figure(last, name) > 0);
    }
    EXPECT(figure(last, "optimizer_bytes") == 8 * Toy::kCount);
    EXPECT(std::abs(figure(last, "bound_bytes_per_step") -
                    8.0 * Toy::kCount * (ranks - 1) / ranks) < 1);
  });
}

TEST_CASE("the checks raise no false alarm about the trainer's or the sampler's options") {
  with_subject(2, [](Subject& subject) {
    const SamplerOptions plain = subject.options.sampler;
    SamplerOptions grouped = plain;
    for (std::uint64_t i = 0; i < 100; ++i) grouped.groups.push_back(i % 23);
    const std::pair<TrainerOptions, SamplerOptions> ways[] = {
        {{.schedule = {0.01, 8, 24}, .reproducible = true}, grouped},
        {{.optimizer = {OptimizerKind::lamb},
          .clip_norm = 0.1,
          .accumulation = 2,
          .sharding = Sharding::optimizer_and_gradients},
         {.examples = 100, .batch = 24, .remainder = Remainder::pad}},
        {{.optimizer = {OptimizerKind::lars, 0.1}, .schedule = {.warmup_steps = 1000}}, plain},
        {{.optimizer = {OptimizerKind::sgd, 0.1}, .clip_norm = 0.1}, plain},
        {{.combine = Combine::sum, .compression = Compression::one_bit},
         {.examples = 100, .batch = 24, .shuffle = false, .remainder = Remainder::drop}},
        {{.gradient_type = DataType::float16, .loss_scale = {65536, 100}}, plain},
        {{.gradient_type = DataType::bfloat16}, {.examples = 2, .batch = 24}}};
    subject.options.steps = 12;
    for (const auto& [trainer, sampler] : ways) {
      subject.options.trainer = trainer;
      subject.options.sampler = sampler;
      for (const CheckResult& result : subject.check())
        expect(result.passed, result.detail, __FILE__, __LINE__);
    }
  });
}

TEST_CASE("the first check catches a sum taken for an average, and a rate scaled twice") {
  with_subject(3, [](Subject& subject) {
    subject.options.trainer.schedule = {.base_batch = 24, .batch = 3 * 24};
    subject.expect_caught(kGradients, "scaled for a batch of 72, but the global batch is 24");
    subject.options.trainer = {.combine = Combine::sum};
    subject.alter(take_mean);
    subject.expect_caught(kGradients, "", {kUnits});

    // Without weights, each rank's mean is the same, so the cause is plain.
    subject.alter([&](Pass&, Doubles& gradient, Tally&) { gradient.assign(Toy::kCount, 1); });
    subject.expect_caught(kGradients, "is 3 times one worker's: is a sum taken for an average",
                          {kUnits});
    subject.alter([&](Pass&, Doubles& gradient, Tally&) { gradient.assign(Toy::kCount, 0); });
    subject.expect_caught(kGradients, "the gradient is zero");
    subject.alter([&](Pass&, Doubles& gradient, Tally&) { gradient[0] = NAN; });
    subject.expect_caught(kState, "no step ended in an update", {kGradients, kUnits});
  });
}

TEST_CASE("the first check catches a factor that one worker shares, also in 16 bits") {
  const DataType type = GENERATE(DataType::float32, DataType::float16, DataType::bfloat16);
  check_training(2, [&](Context& context, Communicator& world) {
    Subject subject(context, world, type);
    subject.options.trainer.gradient_type = type;
    for (const double divisor : {1.0, 2.0, 0.5, -1.0}) {
      subject.alter([&](Pass&, Doubles& gradient, Tally&) { divide(gradient, divisor); });
      const CheckResult result = subject.check()[kGradients];
      expect(result.passed == (divisor == 1), result.detail, __FILE__, __LINE__);
      EXPECT(result.detail.starts_with("with Combine::average, the gradient"));
      EXPECT(std::abs(figure(result, "gradient_over_slope") * divisor - 1) < 0.15);
    }
  });
}

TEST_CASE("the first check says so if the loss cannot confirm the gradient") {
  with_subject(1, [](Subject& subject) {
    subject.alter([](Pass&, Doubles&, Tally& tally) { tally.loss = 0; });
    const CheckResult result = subject.check()[kGradients];
    EXPECT(result.passed && result.detail.ends_with("to confirm the gradient's size"));
  });
}

TEST_CASE("the first check names a small wrong gradient, and a parameter that a pass changes") {
  with_subject(2, [](Subject& subject) {
    // The error is half of what the tolerance would allow the whole gradient.
    subject.alter([&](Pass&, Doubles& gradient, Tally& tally) {
      const Doubles whole = subject.toy.mean_gradient(count_up(0, 100));
      const double norm =
          std::sqrt(std::inner_product(whole.begin(), whole.end(), whole.begin(), 0.0));
      gradient.back() = 1e-4 * norm * tally.weight * subject.world.rank();
    });
    subject.expect_caught(kGradients, "the gradient of 'p3' differs", {kUnits});
    subject.alter([&](Pass&, Doubles&, Tally&) {
      *static_cast<float*>(subject.toy.model.parameters[1].values.data) += 0.001F;
    });
    subject.expect_caught(kGradients, "the update of 'p1' differs", {kUnits});
  });
}

TEST_CASE("the second check catches padding, dropping, and a loader that never reshuffles") {
  with_subject(3, [](Subject& subject) {
    auto& loader = subject.options.loader;
    loader = [&](std::uint64_t epoch) { return subject.deal(epoch, 100); };
    EXPECT(subject.check()[kSampler].passed);
    loader = [&](std::uint64_t epoch) { return subject.deal(epoch, 102); };
    subject.expect_caught(kSampler, "epoch 0 repeats 2 of 100");
    loader = [&](std::uint64_t epoch) { return subject.deal(epoch, 100 - epoch); };
    subject.expect_caught(kSampler, "epoch 1 leaves out 1 of 100");
    loader = [&](std::uint64_t) { return subject.deal(0, 100); };
    subject.expect_caught(kSampler, "the same order");
    loader = [&](std::uint64_t epoch) { return subject.deal(epoch, 100, subject.world.rank()); };
    subject.expect_caught(kSampler, "shuffle differently");
    loader = [&](std::uint64_t) { return Indices{100}; };
    subject.expect_caught(kSampler, "3 examples beyond the 100");
    for (std::uint64_t i = 0; i < 100; ++i) subject.options.sampler.groups.push_back(i / 4);
    loader = [&](std::uint64_t epoch) { return subject.deal(epoch, 100); };
    subject.expect_caught(kSampler, "from their groups");
  });
}

TEST_CASE("the third check catches a mean of means and other wrong units, even on one rank") {
  const int ranks = GENERATE(1, 2);
  with_subject(ranks, [](Subject& subject) {
    subject.alter(take_mean);
    subject.expect_caught(kUnits, "a mean of means", {kGradients});
    subject.alter([](Pass& pass, Doubles& gradient, Tally&) {
      divide(gradient, static_cast<double>(pass.examples().size()));
    });
    subject.expect_caught(kUnits, "the gradient", {kGradients});
    subject.alter([](Pass& pass, Doubles&, Tally& tally) {
      tally.loss /= static_cast<double>(pass.examples().size());
    });
    subject.expect_caught(kUnits, "the losses add up to", {kGradients});
    subject.options.trainer.loss_scale = {128};
    subject.alter(
        [](Pass& pass, Doubles& gradient, Tally&) { divide(gradient, pass.loss_scale()); });
    subject.expect_caught(kUnits, "is the loss scale left out", {kGradients});
  });
}

TEST_CASE("the fourth check catches a buffer that drifts, and passes it once it is averaged") {
  with_subject(2, [](Subject& subject) {
    double running[] = {0};
    subject.toy.model.buffers = {{"running", running, {}, BufferSync::none}};
    subject.alter([&](Pass&, Doubles&, Tally& tally) { running[0] += tally.loss; });
    subject.expect_caught(kState, "after step 1, rank 1 differs from rank 0 in buffer 'running'");
    subject.toy.model.buffers[0].sync = BufferSync::average;
    EXPECT(subject.check()[kState].passed && running[0] == 0);
  });
}

TEST_CASE("the fifth check fails a target that is out of reach") {
  with_subject(2, [](Subject& subject) {
    subject.options.quality = [&] { return 0.25 + subject.world.rank(); };
    subject.options.target_quality = 1;
    subject.options.max_epochs = 2;
    subject.expect_caught(kPerformance, "0.25 after epoch 2, short of the target of 1");
  });
}

TEST_CASE("a loader that throws on one rank ends the checks on all") {
  with_subject(2, [](Subject& subject) {
    subject.options.loader = [&](std::uint64_t) {
      if (subject.world.rank() == 1) throw Error(ErrorCode::system, "no data");
      return Indices();
    };
    expect_error(ErrorCode::system, "rank 1 failed: no data", [&] { subject.check(); });
    EXPECT(subject.toy.values() == Toy().values());

    struct Strange {};
    subject.options.loader = [&](std::uint64_t) {
      if (subject.world.rank() == 1) throw Strange();
      return Indices();
    };
    try {
      expect_error(ErrorCode::aborted, "rank 1 failed: an exception of unknown type",
                   [&] { subject.check(); });
    } catch (const Strange&) {
      EXPECT(subject.world.rank() == 1);
    }
    subject.world.barrier();
  });
}

// Stands for any allocation that fails on one rank between two calls.
struct TooLargeToCopy {
  TooLargeToCopy() = default;
  TooLargeToCopy(const TooLargeToCopy& /*other*/) { throw std::bad_alloc(); }
  TooLargeToCopy(TooLargeToCopy&&) = default;
  Indices operator()(std::uint64_t /*epoch*/) const { return {}; }
};

TEST_CASE("a rank that runs out of memory in the checks leaves no other waiting") {
  check_training(2, [](Context& context, Communicator& world) {
    Communicator group = world.duplicate();
    Subject subject(context, group);
    if (world.rank() == 1) subject.options.loader = TooLargeToCopy();
    expect_error(world.rank() == 1 ? ErrorCode::out_of_memory : ErrorCode::aborted, "out of memory",
                 [&] { subject.check(); });
    world.barrier();
  });
}

}  // namespace
}  // namespace ringfold::test
