// Turns plans and batches into the code that the kernels interpret.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/kernels/code.hpp"
#include "device/launch.hpp"

namespace ringfold::detail::device {

// Finds the port, which is the index of the wire, for a peer and a channel.
class PortIndex {
 public:
  PortIndex(int ranks, std::span<const Wire> wires);

  // Throws if there is no such wire.
  std::uint16_t of(int peer, int channel) const;

 private:
  std::vector<int> ports_;
};

// How blocks and moves are cut into slices. It depends only on what both ends of a message know.
struct Slicing {
  // The logarithm of the bytes in a slice.
  std::uint32_t shift = 0;
  // At least 1.
  std::uint64_t slices = 1;
};

// The most bytes in a slice, if `run` of them are to fit in a slot.
std::uint32_t largest_slice(const Geometry& geometry, int run);
// Spreads so many bytes over the blocks.
Slicing spread(const Geometry& geometry, int run, std::uint64_t bytes);
// For when only some ranks know how many bytes there are.
Slicing fixed_slicing(const Geometry& geometry, int run, std::uint64_t bytes);

struct AssembledRoutine {
  Collective collective;
  // Its start is null until the words have an address on the device.
  RoutineCode code;
  std::size_t first_word = 0;
  // Empty if the blocks are cut evenly; otherwise as in Plan, with the end of the last.
  std::vector<Fraction> starts;
  int longest_run = 1;
  std::uint32_t scratch_slots = 0;
};

// Appends the routine's code to `words`.
AssembledRoutine assemble(const Routine& routine, const PortIndex& ports,
                          std::vector<std::uint64_t>& words);

// Assembles one batch after another, in memory that it takes when it is made.
class BatchAssembler {
 public:
  struct Result {
    // As in BatchArguments, and valid until the next batch.
    std::span<const std::uint64_t> words;
    std::uint32_t lanes = 0;
    std::uint64_t most_slices = 1;
    std::uint64_t longest_message = 0;
    std::uint32_t calls = 0;
    std::uint64_t sent_bytes = 0;
  };

  BatchAssembler(int rank, int ranks, const Geometry& geometry);

  std::size_t most_lanes() const { return lane_starts_.size() - 1; }
  std::size_t most_words() const { return words_.size(); }

  // Throws invalid_argument if there are too many moves.
  Result assemble(std::span<const Move> moves, const PortIndex& ports);

 private:
  std::size_t lane_of(const Move& move) const;

  int rank_;
  int ranks_;
  Geometry geometry_;
  std::vector<std::uint32_t> lane_starts_;
  std::vector<std::uint64_t> words_;
};

}  // namespace ringfold::detail::device
