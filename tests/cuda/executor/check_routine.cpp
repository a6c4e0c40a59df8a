#include <algorithm>
#include <cstring>
#include <numeric>

#include "tests/cuda/executor/rig.hpp"
#include "tests/support/catch.hpp"

namespace ringfold::test {
namespace {

using Values = std::vector<std::uint32_t>;
using Counts = std::vector<std::size_t>;

constexpr std::uint32_t kUntouched = 0xdead'beef;

// What a call moves, in terms of shares. A collective that cuts its own blocks has only one.
struct Call {
  const Recipe& recipe;
  int ranks;
  std::size_t count;
  const std::function<std::size_t(int, int)>& counts;
  std::uint32_t salt;

  Collective collective() const { return recipe.collective; }

  // The elements that rank `from` contributes to rank `to`.
  std::size_t share(int from, int to) const {
    if (!counts) return count;
    if (collective() == Collective::reduce_scatter) return counts(0, to);
    return collective() == Collective::all_gather ? counts(from, 0) : counts(from, to);
  }

  bool gives(int from) const {
    return from == recipe.root ||
           (collective() != Collective::broadcast && collective() != Collective::scatter);
  }
  bool takes(int to) const {
    return to == recipe.root ||
           (collective() != Collective::reduce && collective() != Collective::gather);
  }
  bool cuts_input() const {
    return has_block_per_rank(collective()) && !input_is_share(collective());
  }
  bool cuts_output() const {
    return has_block_per_rank(collective()) && !output_is_share(collective());
  }

  Values contribution(int from, int to) const {
    Values values(share(from, to));
    const std::uint32_t seed = salt * 7919 + from * 104729 + (cuts_input() ? to * 1299709 : 0);
    for (std::uint32_t i = 0; i < values.size(); ++i) values[i] = (seed + i) * 2654435761U;
    return values;
  }

  Values input(int rank) const {
    if (!gives(rank)) return {};
    if (!cuts_input()) return contribution(rank, recipe.root);
    Values all;
    for (int to = 0; to < ranks; ++to) {
      const Values part = contribution(rank, to);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  Values output(int rank) const {
    Values all;
    for (int from = 0; takes(rank) && from < ranks; ++from) {
      if (!gives(from)) continue;
      const Values part = contribution(from, rank);
      if (cuts_output() || all.empty()) {
        all.insert(all.end(), part.begin(), part.end());
      } else {
        std::transform(all.begin(), all.end(), part.begin(), all.begin(), std::plus());
      }
    }
    return all;
  }

  // The elements in a block that `rank` sends.
  std::size_t block_count(const detail::Plan& plan, int rank, std::uint64_t block) const {
    if (cuts_input()) return share(rank, static_cast<int>(block));
    if (cuts_output()) return share(static_cast<int>(block), recipe.root);
    const auto start = [&](std::uint64_t of) {
      if (plan.starts.empty()) return count * of / plan.blocks;
      if (of == plan.starts.size()) return count;
      return count * plan.starts[of].numerator / plan.starts[of].denominator;
    };
    return start(block + 1) - start(block);
  }

  std::uint64_t sent_bytes(const detail::Plan& plan, int rank) const {
    std::uint64_t elements = 0;
    for (const detail::Lane& lane : plan.lanes) {
      for (const detail::Step& step : lane.steps) {
        for (const detail::Operand& destination : step.destinations) {
          if (destination.place != detail::Place::peer) continue;
          for (const int block : step.blocks) elements += block_count(plan, rank, block);
        }
      }
    }
    return 4 * elements;
  }
};

Values fenced(Values values) {
  values.insert(values.begin(), kUntouched);
  values.push_back(kUntouched);
  return values;
}

// Returns where the values start, after the fence.
std::byte* place(Rig& rig, const Values& values, std::size_t misalignment) {
  const Values all = fenced(values);
  std::byte* const start = rig.allocate<std::byte>(4 * all.size() + 32) + 12 + misalignment;
  std::memcpy(start, all.data(), 4 * all.size());
  return start + 4;
}

}  // namespace

void check_routine(Rig& rig, int routine, std::size_t count,
                   const std::function<std::size_t(int, int)>& counts) {
  const Recipe& recipe = rig.recipe(routine);
  const std::uint64_t ended = load(rig.status(0).ended);
  const Call call{recipe, rig.ranks(), recipe.collective == Collective::barrier ? 0 : count, counts,
                  static_cast<std::uint32_t>(ended)};
  INFO(recipe.algorithm << ' ' << to_string(recipe.collective) << " of " << count << " on "
                        << rig.ranks() << (counts ? " ranks, uneven" : " ranks"));
  std::vector<Values> expected;
  std::vector<const std::byte*> outputs;
  std::vector<std::uint64_t> sent_before;
  for (int rank = 0; rank < rig.ranks(); ++rank) {
    const std::size_t size = expected.emplace_back(call.output(rank)).size();
    device::Launch launch = rig.sum(rank, nullptr, nullptr, call.count);
    launch.routine = routine;
    launch.input = place(rig, call.input(rank), ended % 3 == 0 ? rank : 0);
    launch.output = place(rig, Values(size, kUntouched), ended % 3 == 0 ? 1 : 0);
    Counts given;
    Counts taken;
    if (counts) {
      for (int peer = 0; peer < rig.ranks(); ++peer) {
        given.push_back(call.share(rank, peer));
        taken.push_back(call.share(peer, rank));
      }
      launch.counts_by_pair = recipe.collective >= Collective::gather;
      launch.envelope[1] = 0;
      launch.count = call.cuts_input() ? taken[recipe.root] : given[recipe.root];
      if (call.cuts_input() && call.gives(rank)) launch.input_counts = given.data();
      if (call.cuts_output() && call.takes(rank)) launch.output_counts = taken.data();
    }
    outputs.push_back(launch.output);
    sent_before.push_back(load(rig.status(rank).sent_bytes));
    rig.launch(rank, launch);
  }
  rig.finish();

  for (int rank = 0; rank < rig.ranks(); ++rank) {
    INFO("rank " << rank);
    const Values wanted = fenced(expected[rank]);
    Values found(wanted.size());
    std::memcpy(found.data(), outputs[rank] - 4, 4 * found.size());
    const auto first_wrong = std::mismatch(found.begin(), found.end(), wanted.begin()).first;
    REQUIRE(static_cast<std::size_t>(first_wrong - found.begin()) == found.size());
    REQUIRE(load(rig.status(rank).ended) == ended + 1);
    REQUIRE(load(rig.status(rank).sent_bytes) - sent_before[rank] ==
            call.sent_bytes(rig.plan(rank, routine), rank));
  }
}

}  // namespace ringfold::test
