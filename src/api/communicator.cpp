#include "ringfold/communicator.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "api/arguments.hpp"
#include "base/digest.hpp"
#include "base/system.hpp"

namespace ringfold {
namespace {

using detail::Group;
using detail::group_id_from;
using detail::mix;

struct Wish {
  int color;
  int key;
  // A new group takes its first member's, so no agreement is needed beyond this one gather.
  detail::GroupId id;
};

detail::GroupId random_group_id() {
  detail::GroupId id = 0;
  detail::fill_random(std::as_writable_bytes(std::span(&id, 1)));
  return group_id_from(id);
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
  return Group::make(parent.runtime(), id, fmt::format("{}/{}.{}", roster.name, split, color),
                     std::move(members), static_cast<int>(rank));
}

}  // namespace

Communicator::Communicator(std::shared_ptr<Group> group) noexcept : group_(std::move(group)) {}

int Communicator::rank() const { return roster_of(group_).rank; }
int Communicator::size() const { return roster_of(group_).size(); }
std::span<const int> Communicator::world_ranks() const { return roster_of(group_).members; }
Statistics Communicator::statistics() const { return group_of(group_).statistics(); }
void Communicator::abort(std::string_view reason) { group_of(group_).abort(reason); }
void Communicator::check() const { group_of(group_).check_thoroughly(); }

void Communicator::skip() noexcept {
  if (group_ && !group_->inherited()) group_->count_refusal();
}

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

Communicator Communicator::shrink(const ShrinkOptions& options) try {
  Group& group = group_of(group_);
  for (const int excluded : options.exclude) {
    detail::check_rank("excluded rank", excluded, size());
    if (excluded == rank()) {
      detail::fail(detail::kInvalid,
                   "rank {} excludes itself; to leave, destroy the communicator instead", excluded);
    }
  }
  return Communicator(group.shrink(options, check_timeout(group, {.timeout = options.timeout})));
} catch (...) {
  throw detail::current_error();
}

Communicator Communicator::subgroup(std::span<const int> ranks, std::string_view name) try {
  Group& parent = group_of(group_);
  const detail::Roster& roster = parent.roster();
  std::vector<int> members;
  std::vector<bool> listed(roster.size());
  std::uint64_t digest = mix(mix(0, roster.id), ranks.size());
  for (const int rank : ranks) {
    detail::check_rank("subgroup's rank", rank, roster.size());
    if (listed[rank]) detail::fail(detail::kInvalid, "the subgroup lists rank {} twice", rank);
    listed[rank] = true;
    members.push_back(roster.members[rank]);
    digest = mix(digest, rank);
  }
  if (!listed[roster.rank]) {
    detail::fail(detail::kInvalid, "the subgroup does not list rank {}, which asks for it",
                 roster.rank);
  }
  for (const char letter : name) digest = mix(digest, static_cast<unsigned char>(letter));
  const std::uint64_t nth = parent.count_subgroup(digest);
  const std::string label =
      name.empty() ? fmt::format("{}", fmt::join(ranks, "+")) : std::string(name);
  return Communicator(Group::make(
      parent.runtime(), group_id_from(mix(digest, nth)),
      nth == 1 ? fmt::format("{}/{}", roster.name, label)
               : fmt::format("{}/{}#{}", roster.name, label, nth),
      std::move(members), static_cast<int>(std::ranges::find(ranks, roster.rank) - ranks.begin())));
} catch (...) {
  throw detail::current_error();
}

}  // namespace ringfold
