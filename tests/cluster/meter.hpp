// Measures an all-reduce from inside the test cluster, by the kernel's counters of each host's
// link.
#pragma once

#include <functional>
#include <span>
#include <string>

namespace ringfold::test {

// The library under measurement. Its calls are collective and in place.
struct Metered {
  int rank = 0;
  int ranks = 0;
  std::function<void()> barrier;
  // Returns the name of the algorithm.
  std::function<std::string(std::span<float>)> sum;
  std::function<void(std::span<double>)> maximum;
};

// Takes BYTES and CALLS as arguments, and makes one call more, first, which opens the connections
// and is not counted. Every result is checked, and a wrong one throws. Rank 0 prints a JSON object:
//   ranks, algorithm
//   seconds     of the median call, from the first rank's start to the last rank's end
//   most, least bytes a call over any host's link in either direction, Ethernet headers included
// The counts include two barriers a call, and nothing of start-up or checking.
void meter(const Metered& library, std::span<char*> arguments);

}  // namespace ringfold::test
