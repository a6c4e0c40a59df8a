#pragma once

#include <cstdint>
#include <string_view>

namespace ringfold::detail {

// What a plan must leave behind, with blocks numbered by rank unless the plan cuts its own:
enum class Collective : std::uint8_t {
  all_reduce,      // every rank's output(b) = the reduction of all ranks' input(b); cuts its own
  reduce_scatter,  // rank r's output(r) = the reduction of all ranks' input(r)
  all_gather,      // every rank's output(r) = rank r's input(r)
  broadcast,       // every rank's output(b) = the root's input(b); cuts its own
  reduce,          // the root's output(b) = the reduction of all ranks' input(b); cuts its own
  gather,          // the root's output(r) = rank r's input(r)
  scatter,         // rank r's output(r) = the root's input(r)
  all_to_all,      // rank r's output(s) = rank s's input(r)
  barrier,         // one empty block; every rank's output has heard from all, once or more often
};
// A rank has only the input and output blocks that are named there. In place, its input(b) and
// output(b) are the same memory.

inline constexpr Collective kCollectives[] = {
    Collective::all_reduce, Collective::reduce_scatter, Collective::all_gather,
    Collective::broadcast,  Collective::reduce,         Collective::gather,
    Collective::scatter,    Collective::all_to_all,     Collective::barrier};

constexpr std::string_view to_string(Collective collective) {
  constexpr std::string_view kNames[] = {"all_reduce", "reduce_scatter", "all_gather",
                                         "broadcast",  "reduce",         "gather",
                                         "scatter",    "all_to_all",     "barrier"};
  return collective <= Collective::barrier ? kNames[static_cast<int>(collective)] : "invalid";
}

constexpr bool reduces(Collective collective) {
  return collective == Collective::all_reduce || collective == Collective::reduce_scatter ||
         collective == Collective::reduce;
}

constexpr bool has_root(Collective collective) {
  return collective >= Collective::broadcast && collective <= Collective::scatter;
}

constexpr bool has_block_per_rank(Collective collective) {
  return collective == Collective::reduce_scatter || collective == Collective::all_gather ||
         (collective >= Collective::gather && collective <= Collective::all_to_all);
}

// Whether that buffer holds this rank's block alone.
constexpr bool input_is_share(Collective collective) {
  return collective == Collective::all_gather || collective == Collective::gather;
}
constexpr bool output_is_share(Collective collective) {
  return collective == Collective::reduce_scatter || collective == Collective::scatter;
}

// The fewest elements that the busiest rank can send, when all blocks together hold `total`.
constexpr std::uint64_t lower_bound(Collective collective, std::uint64_t total,
                                    std::uint64_t ranks) {
  if (ranks == 1) return 0;
  switch (collective) {
    // 2(N-1)/N of them, rounded up (Patarasuk and Yuan, 2009).
    case Collective::all_reduce: return 2 * total - 2 * total / ranks;
    case Collective::broadcast:
    case Collective::reduce: return total;
    case Collective::gather: return total / ranks;
    case Collective::barrier: return 0;
    default: return total - total / ranks;
  }
}

}  // namespace ringfold::detail
