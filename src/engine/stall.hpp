#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace ringfold::detail {

class Roster;
class Signature;

// How long one call has been kept waiting. It is consulted only while the call waits, so a call
// that runs smoothly never reads the clock.
class Stall {
 public:
  struct Wait {
    // World ranks, all of which the call needs; or any one of them will do.
    std::span<const int> peers;
    bool any_will_do = false;
    std::chrono::milliseconds timeout;
    // Such as "call 3 (all_reduce)".
    std::function<std::string()> call;
  };

  void note_progress() { since_ = {}; }

  // Throws if the wait cannot end or is out of time. Otherwise returns when to look again at the
  // latest; a time past means not to sleep.
  Deadline watch(const Roster& roster, const Wait& wait, Deadline now);

  // After watch(), for a collective: once the wait is long, tells the peers which call this rank is
  // in, since their algorithm may be one that never meets it.
  void tell_if_stuck(const Roster& roster, std::span<const int> peers, const Signature& call,
                     Deadline now);

 private:
  Deadline since_;
  Deadline next_warning_;
  bool saw_gone_ = false;
  std::vector<int> told_;
};

// Throws if a peer has told of being stuck in this call, and has another idea of it.
void compare_with_stuck_peers(const Roster& roster, const Signature& call);

}  // namespace ringfold::detail
