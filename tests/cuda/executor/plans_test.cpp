#include <algorithm>
#include <numeric>

#include "tests/cuda/executor/rig.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("every plan runs on blocks of any shape") {
  const auto [ranks, geometry] = GENERATE(table<int, device::Geometry>({
      {1, {.blocks = 2, .threads = 3, .slot_bytes = 4096, .small_bytes = 32 << 10}},
      {2, {.blocks = 1, .threads = 1, .slot_bytes = 4096, .small_bytes = 4096}},
      {3, {.blocks = 3, .threads = 2, .slot_bytes = 4096, .small_bytes = 0}},
      {5, {.blocks = 2, .threads = 3, .slot_bytes = 4096, .small_bytes = 256}},
  }));
  const std::vector<Recipe> recipes = all_recipes(ranks / 2);
  std::vector<int> hosts{0, 1, 0, 1, 1};
  hosts.resize(ranks);
  Rig rig(
      {.ranks = ranks, .geometry = geometry, .recipes = recipes, .hosts = hosts, .mebibytes = 32});
  for (int routine = 0; routine < std::ssize(recipes); ++routine) {
    // The last gives each block a burst and a half.
    const std::size_t blocks = has_block_per_rank(recipes[routine].collective) ? 1 : ranks;
    for (const std::size_t count : {0UL, 3UL, 101UL, blocks * geometry.blocks * 2600 + 1}) {
      check_routine(rig, routine, count);
    }
  }
}

TEST_CASE("a full block runs a plan") {
  Rig rig({.geometry = {.blocks = 1, .threads = 512, .slot_bytes = 8192, .small_bytes = 4096}});
  check_routine(rig, 0, 2048 + 1000);
}

TEST_CASE("large calls use larger slices") {
  Rig rig({.geometry = {.blocks = 2, .threads = 2, .slot_bytes = 256 << 10, .small_bytes = 8192},
           .recipes = {{"ring", Collective::all_reduce}},
           .mebibytes = 12});
  for (const std::size_t count : {4'000, 20'001, 300'007}) check_routine(rig, 0, count);
}

TEST_CASE("uneven counts go in the arguments, or through the table") {
  const int ranks = GENERATE(3, 9);
  std::vector<Recipe> recipes = all_recipes(1);
  std::erase_if(recipes,
                [](const Recipe& recipe) { return !has_block_per_rank(recipe.collective); });
  Rig rig({.ranks = ranks, .recipes = recipes, .mebibytes = 32});
  for (int routine = 0; routine < std::ssize(recipes); ++routine) {
    const Recipe& recipe = recipes[routine];
    // The root of the others would not know what a relay holds.
    if (recipe.collective >= Collective::gather && recipe.algorithm != "direct") continue;
    check_routine(rig, routine, 0, [](int from, int to) {
      constexpr std::size_t kCounts[] = {5, 0, 5300, 17, 1024};
      return kCounts[(2 * from + to) % 5];
    });
  }
}

TEST_CASE("many ranks run on one block each") {
  const std::vector<Recipe> recipes{{"circulant", Collective::all_reduce},
                                    {"two_shot", Collective::all_reduce},
                                    {"tree", Collective::all_reduce},
                                    {"direct", Collective::all_to_all}};
  Rig rig({.ranks = 33,
           .geometry = {.blocks = 1, .threads = 3, .slot_bytes = 4096, .small_bytes = 64},
           .recipes = recipes,
           .mebibytes = 32});
  for (int routine = 0; routine < 3; ++routine) {
    check_routine(rig, routine, 40);
    check_routine(rig, routine, 33 * 150 + 7);
  }
  check_routine(rig, 3, 0, [](int from, int to) { return (from * 7 + to * 3) % 40; });
}

}  // namespace
}  // namespace ringfold::test
