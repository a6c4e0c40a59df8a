#include "engine/health/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace ringfold::detail {
namespace {

// What one rank did in a call's place.
struct Deed {
  int rank;
  // The call, or the first after it if the rank left it out.
  Signature call;
  bool left_out;

  bool operator==(const Deed& other) const {
    return left_out == other.left_out && (left_out || call.same_arguments(other.call));
  }
};

std::optional<Deed> deed_in(int rank, const CallHistory& history, const Signature& place) {
  bool reaches_back = history.whole;
  for (const Signature& call : history.calls) {
    if (call.number() == place.number()) return Deed{rank, call, false};
    if (reaches_back && place.precedes(call)) return Deed{rank, call, true};
    reaches_back |= call.precedes(place);
  }
  return std::nullopt;
}

// Each call that any history has, once, in order.
std::vector<Signature> places_in(const Histories& histories) {
  std::map<std::uint64_t, Signature> by_number;
  for (const auto& [rank, history] : histories) {
    for (const Signature& call : history.calls) by_number.try_emplace(call.number(), call);
  }
  std::vector<Signature> places;
  places.reserve(by_number.size());
  for (const auto& [number, call] : by_number) places.push_back(call);
  return places;
}

Error charge(const Deed& odd, const Deed& usual, std::string_view group) {
  if (!odd.left_out && !usual.left_out) {
    return describe_mismatch(odd.rank, odd.call, usual.rank, usual.call, group);
  }
  const Deed& skipper = odd.left_out ? odd : usual;
  const Deed& maker = odd.left_out ? usual : odd;
  const std::string made = fmt::format("made {} of group {}", describe(maker.call), group);
  const std::string skipped = fmt::format("had call {} refused and went on to {}",
                                          maker.call.number(), describe(skipper.call));
  return {ErrorCode::mismatch,
          fmt::format("rank {} {} where rank {} {}", odd.rank, odd.left_out ? skipped : made,
                      usual.rank, odd.left_out ? made : skipped),
          odd.rank};
}

}  // namespace

std::optional<Verdict> weigh_histories(const Histories& histories, int group_size,
                                       std::string_view group) {
  for (const Signature& place : places_in(histories)) {
    // Each is the deed of its lowest rank, and they are in the order of those.
    struct Party {
      Deed deed;
      int ranks;
    };
    std::vector<Party> parties;
    int heard = 0;
    for (const auto& [rank, history] : histories) {
      const std::optional<Deed> deed = deed_in(rank, history, place);
      if (!deed) continue;
      ++heard;
      auto party = std::find_if(parties.begin(), parties.end(),
                                [&](const Party& known) { return known.deed == *deed; });
      if (party == parties.end()) party = parties.insert(party, {*deed, 0});
      ++party->ranks;
    }
    if (parties.size() < 2) continue;

    std::stable_sort(parties.begin(), parties.end(),
                     [](const Party& a, const Party& b) { return a.ranks > b.ranks; });
    const Party& usual = parties.front();
    const Error error = charge(parties.back().deed, usual.deed, group);
    const std::string count =
        group_size == 2
            ? ""
            : fmt::format("; {} of {} ranks {} as rank {}", usual.ranks, group_size,
                          usual.ranks == 1 ? "is known to have done" : "did", usual.deed.rank);
    return Verdict{{error.code(), error.what() + count, error.culprit()},
                   place,
                   heard == group_size || 2 * usual.ranks > group_size};
  }
  return std::nullopt;
}

}  // namespace ringfold::detail
