// Ranks that disagree.

#include <fmt/core.h>

#include "tests/api/checks.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

// `call` is told whether its rank is the odd one. Every rank's message must hold all `texts`.
void check_mismatch(int ranks, int odd_rank, const Options& options,
                    const std::vector<std::string>& texts,
                    const std::function<void(Communicator&, bool odd)>& call) {
  INFO("the odd rank is " << odd_rank);
  check_job_staying(ranks, options, [&](Communicator& world) {
    const Error error =
        expect_error(ErrorCode::mismatch, "", [&] { call(world, world.rank() == odd_rank); });
    for (const std::string& text : texts) {
      expect_blame(ErrorCode::mismatch, error.culprit(), text, [&] { check_sum(world, 1); });
    }
    EXPECT(error.culprit() == odd_rank);
  });
}

Options any_setup() {
  return {.transport = GENERATE("shm", "tcp"), .algorithm = GENERATE(from_range(all_algorithms()))};
}

TEST_CASE("counts that differ are an error on all ranks") {
  using Counts = std::pair<std::size_t, std::size_t>;
  const Counts counts =
      GENERATE(Counts{1000, 1001}, Counts{0, 1}, Counts{1, 0}, Counts{3, 500'000});
  const std::vector<std::string> texts = {"count", "call 1", "world",
                                          fmt::format(" {}", counts.first),
                                          fmt::format(" {}", counts.second)};
  check_mismatch(GENERATE(2, 5), 1, any_setup(), texts, [&](Communicator& world, bool odd) {
    check_sum(world, odd ? counts.second : counts.first);
  });
}

TEST_CASE("counts on either side of a switch of algorithm are an error on all ranks") {
  const Options options{.transport = GENERATE("shm", "tcp")};
  const bool odd_is_larger = GENERATE(false, true);
  check_mismatch(5, 3, options, {"count"}, [&](Communicator& world, bool odd) {
    std::size_t count = 2;
    for (const auto first = check_sum(world, 1).algorithm;
         check_sum(world, count).algorithm == first; count *= 2) {
      EXPECT(count < 1 << 22);
    }
    check_sum(world, odd == odd_is_larger ? count : count - 1);
  });
}

TEST_CASE("types of one size that differ are an error on all ranks") {
  check_mismatch(
      3, 2, any_setup(), {"type", "int32", "float32"}, [](Communicator& world, bool odd) {
        std::vector<float> data(100);
        world.all_reduce({data.data(), data.size(), odd ? DataType::int32 : DataType::float32});
      });
}

TEST_CASE("operations that differ are an error on all ranks") {
  check_mismatch(3, 0, any_setup(), {"operation", "max", "sum"}, [](Communicator& world, bool odd) {
    std::vector<float> data(100);
    world.all_reduce(data, odd ? Op::max : Op::sum);
  });
}

TEST_CASE("algorithms that differ are an error on all ranks") {
  const std::string usual = GENERATE(from_range(all_algorithms()));
  const std::string other = GENERATE(from_range(all_algorithms()));
  if (usual == other || usual == "auto" || other == "auto") return;
  INFO(usual << " against " << other);
  for (int odd_rank = 0; odd_rank < 4; ++odd_rank) {
    check_mismatch(4, odd_rank, {}, {"algorithm", usual, other},
                   [&](Communicator& world, bool odd) {
                     check_sum(world, 100, {.algorithm = odd ? other : usual});
                   });
  }
}

TEST_CASE("every split of the ranks between ring and tree is found, also where no messages meet") {
  constexpr int kRanks = 5;
  const unsigned in_tree = GENERATE(range(1U, (1U << kRanks) - 1));
  INFO("the ranks in the tree have the mask " << in_tree);
  check_job_staying(kRanks, {}, [&](Communicator& world) {
    const char* algorithm = (in_tree >> world.rank() & 1) != 0 ? "tree" : "ring";
    expect_error(ErrorCode::mismatch, "algorithm",
                 [&] { check_sum(world, 100, {.algorithm = algorithm}); });
  });
}

TEST_CASE("a call refused on one rank alone is not summed with that rank's next") {
  const Options options = any_setup();
  for (int odd_rank = 0; odd_rank < 4; ++odd_rank) {
    check_mismatch(4, odd_rank, options, {"call 1", "call 2"}, [](Communicator& world, bool odd) {
      if (odd) {
        expect_error(ErrorCode::invalid_argument, "null", [&] {
          world.all_reduce({nullptr, 100, DataType::uint32});
        });
        // With the others' messages waiting, this rank may fail before it has sent any.
        std::this_thread::sleep_for(10ms);
      }
      check_sum(world, 100);
    });
  }
}

TEST_CASE("settings that differ between ranks fail start-up on all") {
  using Difference = std::pair<Options, std::string>;
  const Difference difference =
      GENERATE(Difference{{.transport = "tcp"}, "RINGFOLD_TRANSPORT"},
               Difference{{.algorithm = "ring"}, "RINGFOLD_ALGORITHM"},
               Difference{{.reproducible = true}, "RINGFOLD_REPRODUCIBLE"});
  MemoryStore store;
  check_ranks(3, kDefaultRanks, [&](int rank) {
    expect_blame(ErrorCode::mismatch, 2, difference.second, [&] {
      Context::from_store(store, rank, 3, on_loopback(rank == 2 ? difference.first : Options{}));
    });
  });
}

TEST_CASE("ranks may differ in single copy, timeout and spelling") {
  const Options options[] = {{.transport = "SHM", .timeout = kNoTimeout, .single_copy = "on"},
                             {.transport = "shm", .single_copy = "off"},
                             {.transport = "Shm", .single_copy = "auto"}};
  const std::vector<std::string> algorithms = all_algorithms();
  MemoryStore store;
  check_ranks(3, kDefaultRanks, [&](int rank) {
    Communicator world = Context::from_store(store, rank, 3, on_loopback(options[rank])).world();
    for (const std::string& name : algorithms) check_sum(world, 500'000, {.algorithm = name});
  });
}

}  // namespace
}  // namespace ringfold::test
