#pragma once

#include <cstdint>
#include <vector>

namespace ringfold::detail {

// What one rank of a shrinking group makes of another.
enum class Standing : std::uint8_t {
  present,
  // It is known to take no further part.
  ended,
  // It is cut off, out of time or excluded, and may be alive.
  given_up,
};

// Where one rank stands in a muster. Ranks are in the group's numbering.
struct Ballot {
  static constexpr int kNobody = -1;

  // The rank that it follows.
  int leader = 0;
  // The leader whose proposal it holds.
  int proposer = kNobody;
  bool allows_minority = false;
  bool withdrawn = false;
  // By rank, as it has found for itself.
  std::vector<Standing> standings;
  // The proposal, in rising order. It is empty if there are too few to go on.
  std::vector<int> survivors;

  bool operator==(const Ballot&) const = default;
};

}  // namespace ringfold::detail
