// The order of the ring and the geometry, which are pure functions.
#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"
#include "transports/cuda_ipc/geometry.hpp"
#include "transports/cuda_ipc/ring.hpp"

namespace ringfold::test {
namespace {

using namespace detail::device;

std::vector<int> identity(int size) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::vector<Grade> matrix(int size, const std::function<int(int, int)>& grade) {
  std::vector<Grade> grades(size * size);
  for (int a = 0; a < size; ++a) {
    for (int b = 0; b < a; ++b) grades[a * size + b] = grades[b * size + a] = grade(b, a);
  }
  return grades;
}

// The grades of an order's links, worst first, so that the lesser list is the better order.
std::vector<Grade> links_of(const std::vector<int>& order, const std::vector<Grade>& grades,
                            std::size_t size, bool closed) {
  std::vector<Grade> links;
  for (std::size_t i = closed ? 0 : 1; i < order.size(); ++i) {
    links.push_back(grades[order[(i + order.size() - 1) % order.size()] * size + order[i]]);
  }
  std::ranges::sort(links, std::greater());
  return links;
}

constexpr Capacity kH100{.multiprocessors = 132, .threads = 1024, .resident_blocks = 264};

TEST_CASE("the ring is in rank order where links are uniform") {
  for (const int size : {1, 2, 3, 8, 256}) {
    for (const int per_host : {1, 3, 256}) {
      std::vector<int> hosts = identity(size);
      for (int& host : hosts) host = 1000 - host / per_host;
      CHECK(order_ring(hosts, matrix(size, [](int, int) { return 2; })) == identity(size));
    }
  }
}

TEST_CASE("the ring keeps each host's ranks together") {
  const std::vector<int> hosts = {7, 3, 7, 3, 5, 7};
  CHECK(order_ring(hosts, matrix(6, [](int, int) { return 1; })) ==
        std::vector<int>{0, 2, 5, 1, 3, 4});
}

TEST_CASE("the ring is as good as the best of all orders") {
  std::mt19937_64 random(seed());
  for (int trial = 0; trial < 28; ++trial) {
    const int local = 2 + trial % 7;
    const bool closed = trial % 2 == 0;
    const int size = closed ? local : local + 1;
    std::vector<int> hosts(local);
    hosts.resize(size, 1);
    const auto grades = matrix(size, [&](int, int) { return random() % (kWorstGrade + 1); });

    std::vector<int> order = identity(local);
    const std::vector<Grade> in_rank_order = links_of(order, grades, size, closed);
    std::vector<Grade> best = in_rank_order;
    while (std::ranges::next_permutation(order).found) {
      best = std::min(best, links_of(order, grades, size, closed));
    }
    std::vector<int> ring = order_ring(hosts, grades);
    REQUIRE(std::ranges::is_permutation(ring, identity(size)));
    ring.resize(local);
    CHECK(links_of(ring, grades, size, closed) == best);
    CHECK((best != in_rank_order || ring == identity(local)));
  }
}

TEST_CASE("the search for a ring of 256 ranks ends, with a better one than rank order") {
  std::mt19937_64 random(seed());
  const auto grades = matrix(kMaxRanks, [&](int, int) { return random() % (kWorstGrade + 1); });
  for (const int per_host : {16, kMaxRanks}) {
    std::vector<int> hosts = identity(kMaxRanks);
    for (int& host : hosts) host /= per_host;
    std::vector<int> ring = order_ring(hosts, grades);
    REQUIRE(std::ranges::is_permutation(ring, identity(kMaxRanks)));
    ring.resize(per_host);
    const bool closed = per_host == kMaxRanks;
    CHECK(links_of(ring, grades, kMaxRanks, closed) <
          links_of(identity(per_host), grades, kMaxRanks, closed));
  }
}

TEST_CASE("the geometry follows the GPUs and the slowest path") {
  std::vector<Capacity> ranks(8, kH100);
  const Geometry peer = choose_geometry(ranks, Path::peer);
  CHECK(peer.blocks == 32);
  CHECK(peer.threads == 512);
  CHECK(peer.slot_bytes == 128 << 10);
  CHECK(peer.small_bytes == 4 << 10);
  CHECK(fit_budget(peer, 7).slot_bytes == 128 << 10);
  CHECK(fit_budget(peer, 21).slot_bytes == 64 << 10);
  CHECK(fit_budget(peer, 21).blocks == 32);

  const Geometry proxied = choose_geometry(ranks, Path::proxied);
  CHECK(proxied.blocks == 4);
  CHECK(proxied.small_bytes == 0);

  ranks[5] = {.multiprocessors = 16, .threads = 16, .resident_blocks = 16, .tenants = 2};
  const Geometry least = choose_geometry(ranks, Path::peer);
  CHECK(least.blocks == 2);
  CHECK(least.threads == 16);
  CHECK(least.slot_bytes == 4 << 10);
}

TEST_CASE("every geometry is valid, resident and within the budget") {
  for (int size = 1; size <= kMaxRanks; ++size) {
    for (const Path path : {Path::peer, Path::staged, Path::proxied}) {
      for (const int tenants : {1, size}) {
        std::vector<Capacity> ranks(size, kH100);
        for (Capacity& gpu : ranks) gpu.tenants = tenants;
        const std::size_t ends = (size - 1) * kChannels * (path == Path::proxied ? 2 : 1);
        const Geometry fitted = fit_budget(choose_geometry(ranks, path), ends);
        CAPTURE(size, path, tenants);
        REQUIRE(ends * fitted.end_bytes() <= kMailboxBudget);
        REQUIRE(fitted.blocks >= 1);
        REQUIRE(static_cast<int>(fitted.blocks) * tenants <= std::max(132 / 4, tenants));
        REQUIRE((std::has_single_bit(fitted.slot_bytes) && fitted.slot_bytes >= 4 << 10));
        if (path == Path::proxied) continue;
        REQUIRE((std::has_single_bit(fitted.small_bytes) && fitted.small_bytes >= 64));
        REQUIRE(fitted.small_bytes * size <= kSmallBytesOfAllRanks);
      }
    }
  }
}

}  // namespace
}  // namespace ringfold::test
