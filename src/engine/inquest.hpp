// Ranks that disagree about a call: finding those whose messages never meet, and who is to blame.
#pragma once

#include <span>

#include "base/clock.hpp"
#include "engine/departures.hpp"
#include "engine/executor/signature.hpp"

namespace ringfold::detail {

class Roster;

// Throws a Disagreement if a message lies unread that is of an earlier call than this host call, or
// of another idea of it.
void look_for_strays(Roster& roster, const Signature& call);

// For a long wait: asks the peers, now and then, for their last calls, and throws a Disagreement if
// an answer does not fit this rank's.
void compare_calls(const Roster& roster, std::span<const int> peers, const Signature& call,
                   Deadline now);

// Asks all members for their last calls, and waits until a majority agrees, or for a good second.
ToldFailure hold_inquest(Roster& roster, const Disagreement& disagreement);

}  // namespace ringfold::detail
