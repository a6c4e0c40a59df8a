// A plan is one rank's part in a collective, as data. It names blocks, never bytes, so one plan
// serves every count, type and operation.
#pragma once

#include <cstdint>
#include <vector>

namespace ringfold::detail {

enum class Place : std::uint8_t { input, output, peer };

struct Operand {
  Place place = Place::input;
  // A block, or for a peer its rank in the group.
  int index = 0;

  bool operator==(const Operand&) const = default;
};

constexpr Operand input(int block) { return {Place::input, block}; }
constexpr Operand output(int block) { return {Place::output, block}; }
constexpr Operand peer(int rank) { return {Place::peer, rank}; }

// Takes one block from each source, reduces them in order if there are several, and gives the
// result to every destination.
struct Step {
  // In each of the two, at most one is local and no peer comes twice.
  std::vector<Operand> sources;
  std::vector<Operand> destinations;
  // The block that all local operands name.
  int block = 0;
  // The reduction is complete here, so this is where an average divides.
  bool completes = false;
  // The result also lies in a local block that stays as it is until the peers have received it,
  // so it can be sent from there without a copy.
  bool lendable = false;
};

// The executor cuts every block into slices and runs a lane's steps in order for one slice after
// another. Lanes advance independently. Messages to a peer are ordered by channel; no two lanes
// send, or receive, on the same channel of the same peer.
struct Lane {
  int channel = 0;
  std::vector<Step> steps;
};

// A plan must not deadlock when a channel holds this many messages.
inline constexpr int kPlanDepth = 2;
inline constexpr int kMaxChannels = 4;

struct Plan {
  // Block b of a buffer of X elements starts at element floor(X * b / blocks).
  int blocks = 1;
  std::vector<Lane> lanes;
};

}  // namespace ringfold::detail
