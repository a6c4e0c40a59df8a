#include <algorithm>
#include <cmath>

#include "algorithms/placed_plan.hpp"
#include "tests/plan/plans.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"
#include "verify/survey.hpp"

namespace ringfold::test {
namespace {

using namespace detail;

Proof measure(const Algorithm& algorithm, const Method& method, int ranks, std::uint64_t items,
              std::span<const int> hosts = {}) {
  return verify({method.collective, ranks, 0, algorithm.direct, items}, [&](int rank) {
    return make_plan(method, {rank, ranks, 0, hosts});
  });
}

Proof all_reduce(std::string_view name, int ranks, std::uint64_t items) {
  const Algorithm& algorithm = algorithm_named(name);
  return measure(algorithm, *algorithm.method_for(Collective::all_reduce), ranks, items);
}

void require_proved(const Proof& verdict) {
  CAPTURE(verdict.fault);
  REQUIRE(verdict.proved());
}

TEST_CASE("every algorithm is proved") {
  for (const Algorithm* algorithm : algorithms()) {
    for (const Method& method : algorithm->methods) {
      for (const int ranks : group_sizes(long_run() ? 256 : 20)) {
        CAPTURE(algorithm->name, to_string(method.collective), ranks);
        require_proved(survey(*algorithm, method, ranks, 0).verdict);
      }
    }
  }
}

TEST_CASE("the ring is proved in every order of five ranks, and sends only along that order") {
  std::vector<int> ring{0, 1, 2, 3, 4};
  do {
    for (const Method& method : algorithm_named("ring").methods) {
      CAPTURE(ring, to_string(method.collective));
      Plans plans = real_plans("ring", method.collective, 5, 2, {}, ring);
      require_proved(plans.verdict());
      for (int place = 0; place < 5; ++place) {
        for (const Step& step : plans.steps(ring[place])) {
          const Operand& last = step.destinations.back();
          REQUIRE((last.place != Place::peer || last.index == ring[(place + 1) % 5]));
        }
      }
    }
  } while (std::next_permutation(ring.begin(), ring.end()));
}

TEST_CASE("plans that follow the hosts are proved, and cross them no more than in rank order") {
  const std::vector<int> in_order{0, 0, 0, 1, 1, 1, 2, 2};
  const std::vector<int> in_turn{0, 1, 2, 0, 1, 2, 0, 1};
  const std::vector<int> ring{0, 3, 6, 1, 4, 7, 2, 5};
  for (const Algorithm* algorithm : algorithms()) {
    for (const Method& method : algorithm->methods) {
      CAPTURE(algorithm->name, to_string(method.collective));
      const auto crossings = [&](int root, std::span<const int> hosts, std::span<const int> order) {
        int count = 0;
        require_proved(verify({method.collective, 8, root, algorithm->direct}, [&](int rank) {
          Plan plan = make_placed_plan(*algorithm, method.collective, {rank, root, hosts, order});
          for (const Lane& lane : plan.lanes) {
            for (const Step& step : lane.steps) {
              for (const Operand& to : step.destinations) {
                count += to.place == Place::peer && hosts[to.index] != hosts[rank] ? 1 : 0;
              }
            }
          }
          return plan;
        }));
        return count;
      };
      const int usual = crossings(1, in_order, {});
      const int placed = crossings(ring[1], in_turn, ring);
      // Its runs of blocks need the ranks' own numbers.
      if (algorithm->name == "circulant" && has_block_per_rank(method.collective)) continue;
      CHECK(placed == usual);
    }
  }
}

TEST_CASE("a survey tries every root, and every layout where layouts matter") {
  const auto cases = [](std::string_view name, Collective collective) {
    const Algorithm& algorithm = algorithm_named(name);
    return survey(algorithm, *algorithm.method_for(collective), 12, 0).cases;
  };
  CHECK(cases("ring", Collective::all_reduce) == 1);
  CHECK(cases("ring", Collective::broadcast) == 12);
  CHECK(cases("hierarchical", Collective::all_reduce) == 7);
}

TEST_CASE("hierarchical is proved for every way to put six ranks on hosts") {
  // Rank r is on one of the hosts 0 to r.
  for (int code = 0; code < 720; ++code) {
    std::vector<int> hosts;
    for (int choices = 1, rest = code; choices <= 6; rest /= choices++) {
      hosts.push_back(rest % choices);
    }
    CAPTURE(hosts);
    require_proved(real_plans("hierarchical", Collective::all_reduce, 6, 0, hosts).verdict());
  }
}

TEST_CASE("hierarchical does not chain all its pieces when one host is a rank short") {
  std::vector<int> hosts(15);
  std::fill(hosts.begin() + 8, hosts.end(), 1);
  // One round each way within a host, and two for each of a rank's two pieces.
  CHECK(real_plans("hierarchical", Collective::all_reduce, 15, 0, hosts).verdict().depth == 6);
}

TEST_CASE("ring, circulant and two_shot send no more than the bound") {
  for (int ranks = 2; ranks <= 33; ++ranks) {
    for (const char* name : {"ring", "circulant", "two_shot"}) {
      CAPTURE(name, ranks);
      CHECK(all_reduce(name, ranks, 1000 * ranks).sent_items == 2000U * (ranks - 1));
    }
    CHECK(lower_bound(Collective::all_reduce, 1000 * ranks, ranks) == 2000U * (ranks - 1));
    CHECK(all_reduce("circulant", ranks, 0).depth == 2 * std::ceil(std::log2(ranks)));
    CHECK(all_reduce("ring", ranks, 0).depth == 2 * (ranks - 1));
  }
}

TEST_CASE("the ring meets the bound also when the ranks do not divide the count") {
  for (int ranks = 2; ranks <= 12; ++ranks) {
    for (int items = 0; items <= 3 * ranks; ++items) {
      CAPTURE(ranks, items);
      const std::uint64_t rounded_up = (2 * (ranks - 1) * items + ranks - 1) / ranks;
      CHECK(lower_bound(Collective::all_reduce, items, ranks) == rounded_up);
      CHECK(all_reduce("ring", ranks, items).sent_items == rounded_up);
    }
  }
}

void check_work(const Algorithm& algorithm, const Method& method, int ranks, int ranks_per_host) {
  CAPTURE(algorithm.name, to_string(method.collective), ranks, ranks_per_host);
  std::vector<int> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank] = rank / ranks_per_host;
  const int bytes = method.collective == Collective::barrier ? 0 : 1024 * ranks;
  const Proof counted = measure(algorithm, method, ranks, bytes, hosts);
  const Work work = work_of(method, {ranks, ranks / ranks_per_host, ranks_per_host}, bytes);
  CHECK(work.depth == counted.depth);
  CHECK(std::llround(work.sent_bytes) == static_cast<long long>(counted.sent_items));
}

TEST_CASE("the cost formulas give the depth and the bytes of the plans") {
  const Algorithm& hierarchical = algorithm_named("hierarchical");
  for (int ranks = 2; ranks <= 64; ++ranks) {
    for (const Algorithm* algorithm : algorithms()) {
      for (const Method& method : algorithm->methods) check_work(*algorithm, method, ranks, ranks);
    }
    for (const int ranks_per_host : {1, 2, 3, 8}) {
      if (ranks % ranks_per_host != 0) continue;
      check_work(hierarchical, hierarchical.methods[0], ranks, ranks_per_host);
    }
  }
}

}  // namespace
}  // namespace ringfold::test
