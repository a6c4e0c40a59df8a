// The cost model behind `ringfold plan` and `auto`: its traffic against real plans, and its
// choices.

#include <algorithm>
#include <cmath>

#include "algorithms/algorithm.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::detail {
namespace {

constexpr double kKiB = 1 << 10;
constexpr double kMiB = 1 << 20;
constexpr double kGiB = 1 << 30;

Placement cluster(int hosts, int ranks_per_host) {
  return {hosts * ranks_per_host, hosts, ranks_per_host};
}

double share_of(const Plan& plan, int block) {
  if (plan.starts.empty()) return 1.0 / plan.blocks;
  const auto start = [&](int index) {
    if (index == plan.blocks) return 1.0;
    const auto [numerator, denominator] = plan.starts[index];
    return static_cast<double>(numerator) / static_cast<double>(denominator);
  };
  return start(block + 1) - start(block);
}

// Buffers through the busiest host's link, in its busier direction.
double counted_host_traffic(const Method& method, const Placement& on) {
  std::vector<int> hosts(on.ranks);
  for (int rank = 0; rank < on.ranks; ++rank) hosts[rank] = rank / on.ranks_per_host;
  std::vector<double> out(on.hosts);
  std::vector<double> in(on.hosts);
  for (int rank = 0; rank < on.ranks; ++rank) {
    const Plan plan = make_plan(method, RankView(rank, on.ranks, 0, hosts));
    for (const Lane& lane : plan.lanes) {
      for (const Step& step : lane.steps) {
        double share = 0;
        for (const int block : step.blocks) share += share_of(plan, block);
        for (const Operand& to : step.destinations) {
          if (to.place != Place::peer || hosts[to.index] == hosts[rank]) continue;
          out[hosts[rank]] += share;
          in[hosts[to.index]] += share;
        }
      }
    }
  }
  return std::max(*std::max_element(out.begin(), out.end()),
                  *std::max_element(in.begin(), in.end()));
}

const Algorithm& choice(Collective collective, const Placement& on, double bytes) {
  return *algorithms()[cheapest(collective, on, typical_machine(on.hosts, true), bytes, false)];
}

TEST_CASE("the model's bytes a host are those of the real plans") {
  for (const Algorithm* algorithm : algorithms()) {
    for (const Method& method : algorithm->methods) {
      if (method.collective == Collective::barrier) continue;
      for (const int hosts : {1, 2, 3, 4, 5, 7, 8}) {
        for (const int ranks_per_host : {1, 2, 3, 4, 6, 8}) {
          CAPTURE(algorithm->name, to_string(method.collective), hosts, ranks_per_host);
          const Placement on = cluster(hosts, ranks_per_host);
          const double counted = counted_host_traffic(method, on);
          const double modelled = work_of(method, on, 1).host_bytes;
          CAPTURE(counted, modelled);
          REQUIRE(std::abs(modelled - counted) < 1e-9);
        }
      }
    }
  }
}

TEST_CASE("over a network, all-reduce goes from the fewest rounds to the fewest bytes") {
  for (const int hosts : {8, 16, 64, 1024}) {
    CAPTURE(hosts);
    const Placement on = cluster(hosts, 1);
    CHECK(choice(Collective::all_reduce, on, 8).name == "recursive_doubling");
    const std::string_view middle = choice(Collective::all_reduce, on, 256 * kKiB).name;
    CAPTURE(middle);
    CHECK((middle == "circulant" || middle == "tree"));
  }
  for (const int hosts : {2, 3, 8, 16, 100, 1024}) {
    for (const double bytes : {8 * kMiB, kGiB}) {
      const Placement on = cluster(hosts, 1);
      const Algorithm& large = choice(Collective::all_reduce, on, bytes);
      CAPTURE(hosts, bytes, large.name);
      const double sent = work_of(*large.method_for(Collective::all_reduce), on, bytes).sent_bytes;
      CHECK(sent < 2 * bytes * (hosts - 1) / hosts + 1);
    }
  }
}

TEST_CASE("large calls between lone ranks keep to the ring's one stream a link") {
  for (const Collective collective :
       {Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather}) {
    for (const int hosts : {3, 4, 8, 16}) {
      CAPTURE(to_string(collective), hosts);
      CHECK(choice(collective, cluster(hosts, 1), 8 * kMiB).name == "ring");
    }
  }
}

TEST_CASE("hierarchical is priced higher where one host has far fewer ranks") {
  const Placement lopsided{.ranks = 57, .hosts = 8, .ranks_per_host = 8, .fewest_per_host = 1};
  const Method& method = choice(Collective::all_reduce, cluster(8, 8), kGiB).methods.front();
  CHECK(work_of(method, cluster(8, 8), kKiB).depth == 2 + 6);
  CHECK(work_of(method, lopsided, kKiB).depth == 2 + 8 * 6);
}

TEST_CASE("large all-reduces with several ranks a host are hierarchical") {
  for (const int hosts : {2, 3, 16, 128}) {
    for (const int ranks_per_host : {2, 3, 8}) {
      for (const double bytes : {8 * kMiB, kGiB}) {
        CAPTURE(hosts, ranks_per_host, bytes);
        CHECK(choice(Collective::all_reduce, cluster(hosts, ranks_per_host), bytes).name ==
              "hierarchical");
      }
    }
  }
}

TEST_CASE("over a network, broadcast and reduce go from the binomial tree to the chain") {
  for (const Collective collective : {Collective::broadcast, Collective::reduce}) {
    for (const Placement& on : {cluster(4, 1), cluster(7, 1), cluster(64, 1), cluster(16, 8)}) {
      CAPTURE(to_string(collective), on.hosts, on.ranks_per_host);
      CHECK(choice(collective, on, kKiB).name == "binomial");
      CHECK(choice(collective, on, 256 * kMiB).name == "ring");
    }
  }
}

}  // namespace
}  // namespace ringfold::detail
