#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "algorithms/algorithm.hpp"
#include "verify/verify.hpp"

namespace ringfold::test {

// The plans of all ranks, for a test to tamper with.
struct Plans {
  detail::Proposition claim;
  std::vector<detail::Plan> of;

  std::vector<detail::Step>& steps(int rank, int lane = 0) { return of[rank].lanes[lane].steps; }
  detail::Proof verdict() const {
    return verify(claim, [&](int rank) { return of[rank]; });
  }
  std::string fault() const { return verdict().fault; }
};

inline const detail::Algorithm& algorithm_named(std::string_view name) {
  const auto all = detail::algorithms();
  return **std::find_if(all.begin(), all.end(), [&](auto* known) { return known->name == name; });
}

inline Plans real_plans(std::string_view name, detail::Collective collective, int ranks,
                        int root = 0, std::span<const int> hosts = {},
                        std::span<const int> ring = {}) {
  const detail::Algorithm& algorithm = algorithm_named(name);
  Plans plans{{collective, ranks, root, algorithm.direct}};
  for (int rank = 0; rank < ranks; ++rank) {
    plans.of.push_back(
        make_plan(*algorithm.method_for(collective), {rank, ranks, root, hosts, ring}));
  }
  return plans;
}

}  // namespace ringfold::test
