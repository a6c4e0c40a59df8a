#include "ringfold/communicator.hpp"

#include <algorithm>

#include "api/arguments.hpp"
#include "base/system.hpp"

namespace ringfold {
namespace {

using detail::Group;

struct Wish {
  int color;
  int key;
  // A new group takes its first member's, so no agreement is needed beyond this one gather.
  detail::GroupId id;
};

detail::GroupId random_group_id() {
  detail::GroupId id = 0;
  detail::fill_random(std::as_writable_bytes(std::span(&id, 1)));
  // Leaves room for the channel, and is neither Health's id nor the world's.
  return id >> 8 | detail::GroupId{1} << 55;
}

std::shared_ptr<Group> group_for(Group& parent, const std::vector<Wish>& wishes,
                                 std::uint64_t split) {
  const detail::Roster& roster = parent.roster();
  const int color = wishes[roster.rank].color;
  std::vector<int> members;
  for (int rank = 0; rank < roster.size(); ++rank) {
    if (wishes[rank].color == color) members.push_back(rank);
  }
  std::stable_sort(members.begin(), members.end(),
                   [&](int a, int b) { return wishes[a].key < wishes[b].key; });
  const detail::GroupId id = wishes[members.front()].id;
  const auto rank = std::find(members.begin(), members.end(), roster.rank) - members.begin();
  for (int& member : members) member = roster.members[member];
  return std::make_shared<Group>(parent.runtime(), id,
                                 fmt::format("{}/{}.{}", roster.name, split, color),
                                 std::move(members), static_cast<int>(rank));
}

}  // namespace

Communicator::Communicator(std::shared_ptr<Group> group) noexcept : group_(std::move(group)) {}

int Communicator::rank() const { return group_of(group_).roster().rank; }
int Communicator::size() const { return group_of(group_).roster().size(); }
Statistics Communicator::statistics() const { return group_of(group_).statistics(); }
void Communicator::abort(std::string_view reason) { group_of(group_).abort(reason); }

Communicator Communicator::split(int color, int key) {
  Group& parent = group_of(group_);
  const std::uint64_t split = parent.count_split();
  if (color < 0 && color != kNoColor) {
    parent.count_refusal();
    detail::fail(detail::kInvalid, "the color is {}, but must be 0 or more, or kNoColor", color);
  }
  try {
    const Wish own[] = {{color, key, random_group_id()}};
    std::vector<Wish> wishes(size());
    all_gather(own, wishes);
    return color == kNoColor ? Communicator() : Communicator(group_for(parent, wishes, split));
  } catch (...) {
    throw detail::current_error();
  }
}

}  // namespace ringfold
