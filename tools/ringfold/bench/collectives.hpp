// The calls that can be timed, and how each moves data.
#pragma once

#include <span>
#include <string_view>

#include "ringfold/communicator.hpp"

namespace ringfold::cli {

struct Call {
  ConstBuffer input;
  Buffer output;
  Reduction op;
  int root = 0;
  // For a buffer that holds a share for each rank.
  Counts counts;
  CallOptions options;
};

enum class Flow {
  none,       // No data.
  whole,      // The output is as large as the input.
  shift,      // The same, but from the rank before, and never in place.
  scatters,   // The input has a share for each rank; the output is one share.
  gathers,    // The other way round.
  exchanges,  // Both have a share for each rank.
};

enum Trait : unsigned { kCopies = 0, kReduces = 1, kFromRoot = 2, kToRoot = 4, kUneven = 8 };

struct Collective {
  std::string_view name;
  Flow flow = Flow::none;
  unsigned traits = kCopies;
  CallReport (*call)(Communicator&, const Call&) = nullptr;

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool has_root() const { return has(kFromRoot) || has(kToRoot); }
  bool has_shares() const { return flow >= Flow::scatters; }
  bool has_in_place() const { return flow != Flow::none && flow != Flow::shift; }

  // Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  double bus_factor(int ranks) const {
    const double others = static_cast<double>(ranks - 1) / ranks;
    if (has_shares()) return others;
    return has(kReduces) && !has_root() ? 2 * others : 1;
  }
};

std::span<const Collective> collectives();

}  // namespace ringfold::cli
