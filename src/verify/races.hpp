#pragma once

#include <span>
#include <vector>

#include "verify/strand.hpp"

namespace ringfold::detail {

// Proves that every schedule reads the same values, and the same in place as out of place: of two
// uses of a block of which one writes, one has ended before the other can begin.
//
// Only a lane's order and messages count as "before". Waiting for room does not, since a channel
// may have more. A receive that lands early has waited for just those two, so it needs no case of
// its own. A lent block is in use until the step that receives it.
class RaceCheck {
 public:
  RaceCheck(const Graph& graph, std::span<const int> order);

  // Throws on the first race.
  void check(const Strand& strand);

 private:
  struct Read {
    int step;
    // The same step, or the one that receives what it lent.
    int until;
  };

  // A rank's output block, which in place is its input block too.
  struct Memory {
    int writer = kNoStep;
    std::vector<Read> reads;
  };

  void link(const Strand& strand);
  void run(int step, int block, bool in_place);
  bool happens_before(int first, int second);

  const Graph& graph_;
  std::vector<Memory> memory_;
  // By step: its place in the order, and the step before it in its lane and strand.
  std::vector<int> position_;
  std::vector<int> earlier_;
  std::vector<int> last_in_lane_;
  // By step: the last search that reached it.
  std::vector<int> reached_;
  int search_ = 0;
  std::vector<int> frontier_;
};

}  // namespace ringfold::detail
