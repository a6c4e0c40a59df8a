#include "verify/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "ringfold/error.hpp"

namespace ringfold::detail {
namespace {

// Hosts of these sizes, over and over; the last gets what is left.
std::vector<int> hosts_of_sizes(const std::vector<int>& sizes, int ranks) {
  std::vector<int> hosts;
  for (int host = 0; std::ssize(hosts) < ranks; ++host) {
    hosts.insert(hosts.end(), sizes[host % sizes.size()], host);
  }
  hosts.resize(ranks);
  return hosts;
}

std::vector<int> hosts_in_turn(int count, int ranks) {
  std::vector<int> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank] = rank % count;
  return hosts;
}

bool heeds_hosts(const Method& method) {
  constexpr int kRanks = 24;
  try {
    for (const HostLayout& layout : host_layouts(kRanks)) {
      for (int rank = 0; rank < kRanks; ++rank) {
        if (make_plan(method, {rank, kRanks, 0, layout.hosts}) != make_plan(method, {rank, kRanks}))
          return true;
      }
    }
  } catch (const Error&) {
    // Let the verifier find the layouts on which it fails.
    return true;
  }
  return false;
}

std::vector<int> roots_of(Collective collective, int ranks) {
  if (!has_root(collective)) return {0};
  if (ranks > kExhaustiveRanks) return {0, 1, ranks / 3, ranks / 2, ranks - 1};
  std::vector<int> roots(ranks);
  std::iota(roots.begin(), roots.end(), 0);
  return roots;
}

}  // namespace

std::vector<HostLayout> host_layouts(int ranks) {
  std::vector<HostLayout> layouts;
  const auto add = [&](std::string_view name, std::vector<int> hosts) {
    const auto same = [&](const HostLayout& known) { return known.hosts == hosts; };
    if (std::none_of(layouts.begin(), layouts.end(), same)) {
      layouts.push_back({name, std::move(hosts)});
    }
  };
  add("one host", hosts_of_sizes({ranks}, ranks));
  add("one rank a host", hosts_of_sizes({1}, ranks));
  add("hosts of 2", hosts_of_sizes({2}, ranks));
  add("hosts of 8", hosts_of_sizes({8}, ranks));
  add("hosts of 1, 2, 3, 4 and 5", hosts_of_sizes({1, 2, 3, 4, 5}, ranks));
  add("one rank apart from the rest", hosts_of_sizes({std::max(ranks - 1, 1)}, ranks));
  add("ranks dealt to 3 hosts in turn", hosts_in_turn(3, ranks));
  return layouts;
}

std::vector<int> group_sizes(int most) {
  std::vector<int> sizes;
  for (int size = 1; size <= most; ++size) {
    const int power = static_cast<int>(std::bit_floor<unsigned>(size));
    if (size <= kExhaustiveRanks || size <= power + 1 || size == power + power / 2 ||
        size == 2 * power - 1 || size == most) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

Survey survey(const Algorithm& algorithm, const Method& method, int ranks, std::uint64_t items) {
  std::vector<HostLayout> layouts = host_layouts(ranks);
  if (!heeds_hosts(method)) layouts.resize(1);
  Survey all;
  Proof& worst = all.verdict;
  for (const HostLayout& layout : layouts) {
    for (const int root : roots_of(method.collective, ranks)) {
      const Proof verdict =
          verify({method.collective, ranks, root, algorithm.direct, items}, [&](int rank) {
            return make_plan(method, {rank, ranks, root, layout.hosts});
          });
      ++all.cases;
      worst.depth = std::max(worst.depth, verdict.depth);
      worst.steps = std::max(worst.steps, verdict.steps);
      worst.sent_items = std::max(worst.sent_items, verdict.sent_items);
      if (verdict.proved()) continue;
      worst.fault = verdict.fault;
      if (has_root(method.collective)) worst.fault += fmt::format(" (root {})", root);
      if (layouts.size() > 1) worst.fault += fmt::format(" ({})", layout.name);
      return all;
    }
  }
  return all;
}

}  // namespace ringfold::detail
