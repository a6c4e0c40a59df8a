// Finds who is behind a wait, by asking the ranks awaited whom they wait for, and so on.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "engine/health/bulletin.hpp"

namespace ringfold::detail {

class Roster;

struct Inquiry {
  WaitKind kind = WaitKind::transfer;
  // Of a host collective.
  const Signature* call = nullptr;
  // World ranks.
  std::span<const int> awaited;
  Deadline waiting_since;
  // Older answers do not count.
  Deadline began;
  // A rank that leaves a question open for so long is not waiting.
  Clock::duration grace{};
  std::size_t most_asked = 0;
};

struct Finding {
  // No answer is still expected.
  bool settled = true;
  // A world rank. There is none if the trail leads beyond the ranks that may be asked.
  int culprit = Error::kNoRank;
  // Some rank on the trail has not begun the host collective, or is silent, and none has finished.
  bool absence = false;
  // Follows the complaint, such as "; it is stopped, or busy outside ringfold".
  std::string explanation;
};

// Does not wait: it puts the questions that are due, and goes by the answers so far.
Finding follow_waits(const Roster& roster, const Inquiry& inquiry, Deadline now);

}  // namespace ringfold::detail
