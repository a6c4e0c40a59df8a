// Every algorithm, transport, type and operation against the reference.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

#include "tests/api/checks.hpp"
#include "tests/api/pattern.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

constexpr std::size_t kKiB = 1024;

struct Case {
  const Pattern* pattern;
  std::size_t count;
  std::size_t phase;
  bool in_place;
};

// Memory at a chosen distance from a cache line, between guard bytes.
class Guarded {
 public:
  std::byte* prepare(std::size_t bytes, std::size_t offset) {
    memory_.resize(std::max(memory_.size(), bytes + 4 * kGuard));
    data_ = memory_.data() + 2 * kGuard - reinterpret_cast<std::uintptr_t>(memory_.data()) % 64;
    data_ += offset;
    bytes_ = bytes;
    std::memset(data_ - kGuard, kFill, bytes + 2 * kGuard);
    return data_;
  }

  bool guards_intact() const {
    return std::count(data_ - kGuard, data_, std::byte{kFill}) == kGuard &&
           std::count(data_ + bytes_, data_ + bytes_ + kGuard, std::byte{kFill}) == kGuard;
  }

 private:
  static constexpr std::ptrdiff_t kGuard = 128;
  static constexpr int kFill = 0xa5;

  std::vector<std::byte> memory_;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
};

std::vector<Case> draw_cases(const std::vector<Pattern>& patterns, std::size_t ranks,
                             std::string_view algorithm, std::mt19937_64& random) {
  std::vector<Case> cases;
  const auto add = [&](const Pattern& pattern, std::size_t count) {
    if (kSanitized && !long_run() && random() % 8 != 0) return;
    cases.push_back({&pattern, count, random() % Pattern::kPeriod, random() % 2 == 0});
  };
  const auto any_pattern = [&]() -> const Pattern& { return patterns[random() % patterns.size()]; };
  const std::size_t blocks = algorithm == "one_shot" ? 1 : algorithm == "tree" ? 2 : ranks;
  // Some blocks end just before this length, at it, or just after it.
  const auto add_near = [&](std::size_t block_bytes) {
    const Pattern& pattern = any_pattern();
    add(pattern,
        blocks * (block_bytes / size_of(pattern.type()) - 1) + random() % (2 * blocks + 1));
  };

  for (const Pattern& pattern : patterns) {
    add(pattern, 1 + random() % ((256U << random() % 9) / size_of(pattern.type())));
  }
  for (std::size_t count = 0; count <= ranks + 1; ++count) add(any_pattern(), count);
  for (std::size_t slice = 4 * kKiB; slice <= 256 * kKiB; slice *= 2) add_near(slice);
  // More slices than a channel has credit for, where that is affordable.
  add_near(256 * kKiB * std::min<std::size_t>(5 + random() % 3, 32 / blocks));
  add(any_pattern(), 100'000 + random() % 200'000);
  std::shuffle(cases.begin(), cases.end(), random);
  return cases;
}

class Checker {
 public:
  explicit Checker(Communicator& world) : world_(world), offsets_(seed() + world.rank()) {}

  void run(const Case& call, const std::string& algorithm) {
    const Pattern& pattern = *call.pattern;
    const DataType type = pattern.type();
    const std::size_t bytes = call.count * size_of(type);
    std::byte* input = input_.prepare(bytes, offsets_() % 64);
    std::byte* output = call.in_place ? input : output_.prepare(bytes, offsets_() % 64);
    pattern.write_input(world_.rank(), input, call.count, call.phase);
    try {
      const CallReport report =
          world_.all_reduce({input, call.count, type}, {output, call.count, type}, pattern.op(),
                            {.algorithm = algorithm});
      EXPECT(algorithm == "auto" || report.algorithm == algorithm);
      EXPECT(pattern.is_result(output, call.count, call.phase));
      EXPECT(input_.guards_intact());
      EXPECT(call.in_place || output_.guards_intact());
      EXPECT(call.in_place || pattern.is_input(world_.rank(), input, call.count, call.phase));
    } catch (const std::exception& error) {
      throw std::logic_error(fmt::format("{} of {} {} by {}, in place {}: {}",
                                         to_string(pattern.op()), call.count, to_string(type),
                                         algorithm, call.in_place, error.what()));
    }
  }

 private:
  Communicator& world_;
  std::mt19937_64 offsets_;
  Guarded input_;
  Guarded output_;
};

void check_matrix(int ranks) {
  std::mt19937_64 random(seed() * 100 + ranks);
  const std::vector<std::string> algorithms = all_algorithms();
  for (int round = 0; round < (kSanitized ? 1 : long_run() ? 20 : 2); ++round) {
    const std::vector<Pattern> fixed = all_patterns(ranks, Order::fixed, random());
    const std::vector<Pattern> any = all_patterns(ranks, Order::any, random());
    for (const Options& path : all_paths()) {
      std::vector<std::vector<Case>> cases;
      cases.reserve(algorithms.size());
      for (const std::string& algorithm : algorithms) {
        cases.push_back(draw_cases(is_direct(algorithm) ? fixed : any, ranks, algorithm, random));
      }
      check_job(ranks, path, [&](Communicator& world) {
        EXPECT(check_sum(world, 1).transport == (ranks == 1 ? "none" : path.transport));
        Checker checker(world);
        for (std::size_t i = 0; i < algorithms.size(); ++i) {
          for (const Case& call : cases[i]) checker.run(call, algorithms[i]);
        }
      });
    }
  }
}

TEST_CASE("all-reduce agrees with the reference on 1 to 5 ranks") {
  check_matrix(GENERATE(1, 2, 3, 4, 5));
}

TEST_CASE("all-reduce agrees with the reference on 6 to 9 ranks") {
  const int ranks = GENERATE(6, 7, 8, 9);
  if (long_run() || ranks == 6 + static_cast<int>(seed() % 4)) check_matrix(ranks);
}

TEST_CASE("all-reduce agrees with the reference on 16 ranks") { check_matrix(16); }

TEST_CASE("a call that is repeated reads its new buffers") {
  const Options path = GENERATE(from_range(all_paths()));
  const std::vector<std::string> algorithms = all_algorithms();
  const Pattern pattern(DataType::float32, Op::average, 3, Order::any, seed());
  check_job(3, path, [&](Communicator& world) {
    Checker checker(world);
    for (const std::string& algorithm : algorithms) {
      for (const std::size_t count : {2, 9, 1000, 30'000, 100'000}) {
        // More calls than a ring of shared memory has cells.
        for (std::size_t phase = 0; phase < (kSanitized ? 4 : 20); ++phase) {
          checker.run({&pattern, count, phase, phase % 3 == 0}, algorithm);
        }
      }
    }
  });
}

TEST_CASE("a count may exceed 32 bits", "[long]") {
  constexpr std::size_t kCount = (std::size_t{1} << 32) + 12'345;
  const Options path = GENERATE(Options{.transport = "shm"}, Options{.transport = "tcp"});
  const std::vector<std::string> algorithms = all_algorithms();
  const Pattern pattern(DataType::uint8, Op::sum, 2, Order::any, seed());
  check_job(2, path, [&](Communicator& world) {
    const auto data = std::make_unique_for_overwrite<std::byte[]>(kCount);
    for (const std::string& algorithm : algorithms) {
      pattern.write_input(world.rank(), data.get(), kCount, 0);
      const CallReport report = world.all_reduce({data.get(), kCount, DataType::uint8}, Op::sum,
                                                 {.algorithm = algorithm});
      EXPECT(pattern.is_result(data.get(), kCount, 0));
      EXPECT(report.sent_bytes == kCount && report.bound_bytes == kCount);
    }
  });
}

}  // namespace
}  // namespace ringfold::test
