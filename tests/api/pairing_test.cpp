// The account that all ranks keep of which transport links each pair.

#include "engine/mesh/pairing.hpp"

#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/ranks.hpp"

namespace ringfold::test {
namespace {

using detail::host_by_host;
using detail::Pairing;

std::vector<bool> all(std::size_t ranks) { return std::vector<bool>(ranks, true); }

TEST_CASE("a ring crosses each host boundary once, however the ranks are numbered") {
  CHECK(host_by_host(std::vector{7, 7, 2, 2, 5}).empty());
  CHECK(host_by_host(std::vector{7, 2, 7, 5, 2}) == std::vector{0, 2, 1, 4, 3});
}

TEST_CASE("start-up proves no more pairs between hosts than there are ranks, and every rank") {
  std::mt19937_64 random(seed());
  for (int ranks = 2; ranks <= 40; ++ranks) {
    std::vector<int> hosts{0, 1};
    while (std::ssize(hosts) < ranks) hosts.push_back(static_cast<int>(random() % 6));
    CAPTURE(hosts);
    Pairing pairing(hosts);
    pairing.begin_round(true, all(ranks));
    REQUIRE_FALSE(pairing.complete());
    pairing.begin_round(false, all(ranks));
    int ends = 0;
    for (int a = 0; a < ranks; ++a) {
      const int before = ends;
      for (int b = 0; b < ranks; ++b) {
        REQUIRE(pairing.tries(a, b) == (hosts[a] != hosts[b]));
        ends += pairing.tries(a, b) && pairing.proves(a, b) ? 1 : 0;
        if (a != b) REQUIRE(pairing.round_of(a, b) == (hosts[a] == hosts[b] ? 0 : 1));
      }
      REQUIRE(ends > before);
    }
    REQUIRE(ends <= 2 * ranks);
    REQUIRE(pairing.complete());
  }
}

TEST_CASE("a failed proof moves the unproved pairs of both its ranks to the next transport") {
  Pairing pairing({0, 1, 2, 3, 4, 5});
  pairing.begin_round(false, {true, true, true, true, true, false});
  pairing.note_failure(2, 1);
  CHECK_FALSE(pairing.complete());
  CHECK(pairing.stranger_to(1) == 2);
  pairing.begin_round(false, all(6));
  CHECK(pairing.complete());
  CHECK(pairing.round_of(1, 2) == 1);
  CHECK(pairing.round_of(3, 1) == 1);
  CHECK(pairing.round_of(5, 0) == 1);
  CHECK(pairing.round_of(0, 1) == 0);
  CHECK(pairing.round_of(0, 3) == 0);
}

}  // namespace
}  // namespace ringfold::test
