// The double binary tree. Each half of the buffer is reduced up one tree and broadcast down it. A
// rank with children in one tree is a leaf of the other, so no rank sends more than twice the
// buffer.

#include <algorithm>
#include <bit>

#include "algorithms/algorithm.hpp"

namespace ringfold::detail {
namespace {

// Positions 1 to N are numbered in order, so the odd ones are leaves. The root of a range is its
// position with the most trailing zeros.
unsigned root_of(unsigned first, unsigned last) {
  return last & ~(std::bit_floor((first - 1) ^ last) - 1);
}

struct Family {
  // Empty for the root.
  std::vector<Operand> parent;
  std::vector<Operand> children;
};

// Shifting the ranks by one place swaps leaves and inner nodes.
Family family_of(const RankView& me, int shift) {
  const auto at = [&](unsigned position) {
    return peer((static_cast<int>(position) - 1 - shift + me.size()) % me.size());
  };
  const unsigned mine = me.ahead(shift) + 1;
  unsigned first = 1;
  unsigned last = me.size();
  Family family;
  for (unsigned node = root_of(first, last); node != mine; node = root_of(first, last)) {
    family.parent = {at(node)};
    if (mine < node) {
      last = node - 1;
    } else {
      first = node + 1;
    }
  }
  if (first < mine) family.children.push_back(at(root_of(first, mine - 1)));
  if (mine < last) family.children.push_back(at(root_of(mine + 1, last)));
  return family;
}

void all_reduce(PlanBuilder& plan, const RankView& me) {
  plan.cut_into(2);
  for (int half = 0; half < 2; ++half) {
    const Family family = family_of(me, half);
    std::vector<Operand> up = family.children;
    up.push_back(input(half));
    std::vector<Operand> down = family.children;
    down.push_back(output(half));

    plan.start_lane(half);
    if (family.parent.empty()) {
      plan.step(up, down);
    } else {
      plan.step(up, family.parent);
      // A lane of its own, so that later slices climb while earlier ones descend.
      plan.start_lane(half);
      plan.step(family.parent, down);
    }
  }
}

std::vector<Operand> relatives_of(const RankView& me) {
  std::vector<Operand> all;
  for (const Family& family : {family_of(me, 0), family_of(me, 1)}) {
    for (const auto& some : {family.parent, family.children})
      all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

Work work(const Placement& on, double bytes) {
  const double height = ceil_log2(on.ranks + 1) - 1;
  const double messages = std::min(on.ranks, 4);
  return {.depth = 2 * height,
          .crossings = 2 * std::min<double>(height, ceil_log2(on.hosts) + 1),
          .messages = messages,
          .sent_bytes = messages * bytes / 2,
          .host_bytes = messages_on_busiest_link(on, relatives_of) * bytes / 2,
          .reduced_bytes = 1.5 * bytes,
          .block_bytes = bytes / 2,
          .fan = on.hosts > 2 ? 2 : 1,
          .relays = 2 * height - 1};
}

constexpr Method kMethods[] = {{Collective::all_reduce, all_reduce, work}};

}  // namespace

extern const Algorithm kTree{
    .name = "tree",
    .summary = "up and down two binary trees: logarithmic depth, up to twice the buffer sent",
    .methods = kMethods};

}  // namespace ringfold::detail
