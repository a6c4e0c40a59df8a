// One trial of the chaos run: a job that works, meets faults at random moments, and recovers.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "ringfold/ringfold.hpp"

namespace ringfold::test::chaos {

inline constexpr int kMostRanks = 8;

// A pause is a stop that ends before any timeout, and must cause no error.
enum class Fault { kill, exit, stop, pause, leave, abort, mismatch, cut };
enum class Phase { start_up, calls, shrink };

struct Strike {
  Fault fault = Fault::kill;
  Phase phase = Phase::calls;
  int victim = 0;
  // From the start of the phase, for faults that come from outside.
  std::chrono::microseconds delay{};
  // For the others.
  int call = 0;

  // The victim cannot go on with the rest.
  bool is_fatal() const { return fault <= Fault::stop || fault == Fault::leave; }
};

struct Script {
  std::uint64_t seed = 0;
  int size = 2;
  std::string transport;
  std::string algorithm;
  Strike first;
  std::optional<Strike> second;
  // Ranks also call in overlapping groups, and exit at the first error instead of shrinking.
  bool overlaps = false;
  bool excludes = false;
  // Otherwise they meet at rank 0.
  bool by_store = false;
  // For a cut: a bit for each rank on the second host.
  unsigned far_ranks = 0;

  bool is_far(int rank) const { return (far_ranks >> rank & 1) != 0; }
};

// In memory that the ranks and their parent share.
struct Logbook {
  std::array<std::atomic<int>, kMostRanks> processes;
  std::atomic<int> started;
  // A bit for each member of the group after so many shrinks, as the first to get there saw it.
  std::array<std::atomic<unsigned>, 8> groups;
  // Ranks that are through, and keep their group until a stopped rank has come back and ended.
  std::atomic<int> lingering;
  std::atomic<bool> dismissed;
  std::atomic<int> errors;
  std::atomic<int> calls;
};

// Throws if the library does anything wrong.
void play(const Script& script, int rank, Store& store, Logbook& logbook);

}  // namespace ringfold::test::chaos
