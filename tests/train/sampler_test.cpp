// The sampler, and the metrics that are gathered over it.

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/train/toy.hpp"

namespace ringfold::test {
namespace {

using namespace train;

// The rest of the epoch, as `ranks` ranks see it.
Indices finish_epoch(Sampler& sampler, int ranks = 1) {
  Indices seen;
  for (bool ended = false; !ended;) {
    const Batch batch = sampler.next();
    for (int rank = 0; rank < ranks; ++rank) {
      for (const std::uint64_t example : batch.share(rank, ranks)) seen.push_back(example);
    }
    ended = batch.ends_epoch;
  }
  return seen;
}

Indices sorted(Indices examples) {
  std::sort(examples.begin(), examples.end());
  return examples;
}

TEST_CASE("each epoch has each example once, in a new order that no number of ranks changes") {
  std::mt19937_64 random(seed());
  for (int round = 0; round < 100; ++round) {
    const SamplerOptions options{1 + random() % 200, 1 + random() % 50, random()};
    const int ranks = 1 + static_cast<int>(random() % 12);
    CAPTURE(options.examples, options.batch, options.seed, ranks);
    Sampler sampler(options);
    Sampler alone(options);
    Indices before;
    for (int epoch = 0; epoch < 3; ++epoch) {
      const Indices seen = finish_epoch(sampler, ranks);
      REQUIRE(sorted(seen) == count_up(0, options.examples));
      REQUIRE(seen == finish_epoch(alone));
      REQUIRE((seen != before || options.examples < 15));
      before = seen;
    }
  }
  Sampler large({.examples = 60000, .batch = 256});
  CHECK(sorted(finish_epoch(large, 7)) == count_up(0, 60000));
  Sampler plain({.examples = 9, .batch = 2, .shuffle = false});
  CHECK(finish_epoch(plain, 2) == count_up(0, 9));
}

TEST_CASE("the order and the fingerprint are those of every release") {
  Sampler sampler({.examples = 10, .batch = 4, .seed = 7});
  CHECK(sampler.fingerprint() == 0x126759a29b2e02cb);
  CHECK(finish_epoch(sampler) == Indices{2, 0, 5, 7, 3, 9, 8, 1, 4, 6});
  CHECK(finish_epoch(sampler) == Indices{4, 7, 5, 3, 1, 9, 6, 0, 8, 2});
}

TEST_CASE("every order is about equally likely") {
  Sampler sampler({.examples = 3, .batch = 3, .seed = seed()});
  std::map<Indices, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) ++counts[sampler.next().examples];
  REQUIRE(counts.size() == 6);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 200);
}

TEST_CASE("padding and dropping are counted") {
  Sampler padded({.examples = 10, .batch = 4, .remainder = Remainder::pad});
  const Indices first = padded.next().examples;
  CHECK(padded.next().padded == 0);
  const Batch last = padded.next();
  CHECK((last.ends_epoch && last.padded == 2 && last.examples.size() == 4));
  CHECK((last.examples[2] == first[0] && last.examples[3] == first[1]));
  CHECK(Sampler({.examples = 2, .batch = 5, .shuffle = false, .remainder = Remainder::pad})
            .peek()
            .examples == Indices{0, 1, 0, 1, 0});

  Sampler dropping({.examples = 10, .batch = 4, .remainder = Remainder::drop});
  CHECK(dropping.batches_in_epoch() == 2);
  CHECK(dropping.next().dropped == 0);
  CHECK(dropping.next().dropped == 2);
  CHECK(dropping.position() == Position{1, 0});
}

TEST_CASE("groups stay in one share of one batch, and shares nest") {
  std::mt19937_64 random(seed());
  for (int round = 0; round < 50; ++round) {
    SamplerOptions options{1 + random() % 100, 1 + random() % 20, random()};
    for (std::size_t i = 0; i < options.examples; ++i) options.groups.push_back(random() % 25 * 77);
    Sampler sampler(options);
    std::map<std::uint64_t, std::pair<std::uint64_t, int>> homes;
    Indices seen;
    while (sampler.position().epoch == 0) {
      const Batch batch = sampler.next();
      REQUIRE((batch.examples.size() <= options.batch || batch.group_starts.size() == 1));
      for (int part = 0; part < 6; ++part) {
        REQUIRE(batch.share(part / 2 * 2, 6).data() == batch.share(part / 2, 3).data());
        for (const std::uint64_t example : batch.share(part, 6)) {
          const std::pair home(batch.position.batch, part);
          REQUIRE((homes.emplace(options.groups[example], home).first->second == home));
          seen.push_back(example);
        }
      }
    }
    REQUIRE(sorted(seen) == count_up(0, options.examples));
  }
}

TEST_CASE("a sampler resumes anywhere") {
  const SamplerOptions options{.examples = 23, .batch = 5, .seed = seed()};
  Sampler unbroken(options);
  for (int step = 0; step < 12; ++step) {
    Sampler resumed(options);
    resumed.seek(unbroken.position());
    REQUIRE(resumed.next().examples == unbroken.next().examples);
    REQUIRE(resumed.position() == unbroken.position());
  }
  const Indices next = unbroken.peek().examples;
  CHECK_THROWS_WITH(unbroken.seek({7, 5}), mentions("epoch 7 has 5 batches"));
  CHECK(unbroken.next().examples == next);
}

TEST_CASE("a sampler refuses options that give no batch or contradict each other") {
  const std::pair<SamplerOptions, const char*> cases[] = {
      {{.batch = 1}, "examples, not 0"},
      {{.examples = 1}, "a batch of 1 to"},
      {{.examples = ~0ULL, .batch = 1}, "1 to 2^48"},
      {{.examples = 3, .batch = 4, .remainder = Remainder::drop}, "leaves no batch"},
      {{.examples = 3, .batch = 1, .groups = {1, 2}}, "2 group labels for 3"},
      {{.examples = 1, .batch = 1, .remainder = Remainder::pad, .groups = {1}}, "neither padded"}};
  for (const auto& one : cases) CHECK_THROWS_WITH(Sampler(one.first), mentions(one.second));
  CHECK_THROWS_WITH(Batch().share(2, 2), mentions("no share 2 of 2"));
}

Metrics evaluate(Communicator& world, Sampler& sampler, std::uint64_t batches, Indices own = {}) {
  for (; batches > 0; --batches) {
    const Batch batch = sampler.next();
    for (const auto example : batch.share(world.rank(), world.size())) own.push_back(example);
  }
  Doubles values;
  for (const std::uint64_t example : own) values.insert(values.end(), {noise(example, 0), 1});
  return gather_metrics(world, own, values, 2);
}

TEST_CASE("metrics hold each example once, with or without padding") {
  check_training(3, [](Context&, Communicator& world) {
    for (const std::uint64_t examples : {10, 2}) {
      for (const Remainder remainder : {Remainder::keep, Remainder::pad}) {
        Sampler sampler({.examples = examples, .batch = 3, .remainder = remainder});
        const Metrics metrics = evaluate(world, sampler, sampler.batches_in_epoch());
        EXPECT(metrics.examples == count_up(0, examples));
        EXPECT(metrics.repeats == (remainder == Remainder::pad ? 3 - examples % 3 : 0));
        for (std::size_t i = 0; i < examples; ++i) EXPECT(metrics.values[2 * i] == noise(i, 0));
      }
    }
    EXPECT(gather_metrics(world, {}, {}).examples.empty());
    expect_error(ErrorCode::invalid_argument, "rank 2 of the group has 0 values for 1 rows",
                 [&] { gather_metrics(world, Indices(world.rank() / 2), {}); });
  });
}

TEST_CASE("a resumed evaluation gives the metrics of an unbroken one") {
  check_training(2, [](Context&, Communicator& world) {
    const SamplerOptions options{.examples = 10, .batch = 4, .remainder = Remainder::pad};
    Sampler unbroken(options);
    const Metrics expected = evaluate(world, unbroken, 3);
    EXPECT(expected.examples.size() == 10);
    for (const std::uint64_t stop : {0, 1}) {
      const Batch first = Sampler(options).peek();
      const auto done = first.share(world.rank(), 2).first(2 * stop);
      Sampler resumed(options);
      resumed.seek({0, stop});
      const Metrics metrics = evaluate(world, resumed, 3 - stop, {done.begin(), done.end()});
      EXPECT(metrics.examples == expected.examples && metrics.values == expected.values);
    }
  });
}

}  // namespace
}  // namespace ringfold::test
