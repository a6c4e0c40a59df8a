// A plan is one rank's part in a collective, as data. It names blocks, never bytes, so one plan
// serves every count, type and operation.
#pragma once

#include <cstdint>
#include <vector>

namespace ringfold::detail {

// Scratch holds a block for the present slice only, and belongs to one lane. A pre-multiplied sum
// scales a block wherever it is read from the input.
enum class Place : std::uint8_t { input, output, scratch, peer };

struct Operand {
  Place place = Place::input;
  // The first block, or for a peer its rank in the group.
  int index = 0;
  // A run of consecutive blocks. It wraps from the plan's last block to its first, or, in a nested
  // algorithm that has only some of the blocks, from the block before `wrap_at` to `wrap_to`.
  int run = 1;
  int wrap_at = 0;
  int wrap_to = 0;

  bool operator==(const Operand&) const = default;
};

constexpr Operand input(int block, int run = 1) { return {Place::input, block, run}; }
constexpr Operand output(int block, int run = 1) { return {Place::output, block, run}; }
constexpr Operand scratch(int block, int run = 1) { return {Place::scratch, block, run}; }
constexpr Operand peer(int rank) { return {Place::peer, rank}; }

// Whether a step's peers may read its result from where it lies locally (its local destination, or
// else its only source), at any time until they have received it, instead of getting a copy.
enum class Lending : std::uint8_t { never, out_of_place, always };

// Takes a run of blocks from each source, reduces them if there are several, and gives the result
// to every destination. A run travels as one message. Sources combine in the order
//   S(lo, hi) = S(lo, mid) op S(mid, hi), with mid - lo the largest power of two below hi - lo.
// A step happens all at once, when every source has come and every destination has room, except
// that a message from its only source may be written to its local destination as soon as it comes.
struct Step {
  // In each of the two, at most one is local and no peer comes twice.
  std::vector<Operand> sources;
  std::vector<Operand> destinations;
  // What all local operands name, in order.
  std::vector<int> blocks;
  // The reduction is complete here, so this is where an average divides.
  bool completes = false;
  Lending lending = Lending::never;

  bool operator==(const Step&) const = default;
};

// The executor cuts every block into slices and runs a lane's steps in order for one slice after
// another. Lanes advance independently. Messages to a peer are ordered by channel; no two lanes
// send, or receive, on the same channel of the same peer.
struct Lane {
  int channel = 0;
  std::vector<Step> steps;

  bool operator==(const Lane&) const = default;
};

// A plan must not deadlock when a channel holds this many messages.
inline constexpr int kPlanDepth = 2;
inline constexpr int kMaxChannels = 4;

struct Fraction {
  std::uint64_t numerator = 0;
  std::uint64_t denominator = 1;

  bool operator==(const Fraction&) const = default;
};

// All but the lanes are the same on every rank.
struct Plan {
  int blocks = 1;
  // Block b of X elements starts at floor(X * starts[b]), or without these at floor(X * b /
  // blocks).
  std::vector<Fraction> starts;
  // No rank's step has a longer run.
  int longest_run = 1;
  std::vector<Lane> lanes;

  bool operator==(const Plan&) const = default;
};

}  // namespace ringfold::detail
