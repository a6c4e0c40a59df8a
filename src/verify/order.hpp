#pragma once

#include <vector>

#include "verify/graph.hpp"

namespace ringfold::detail {

// An order in which all steps can happen when a channel holds kPlanDepth messages. Throws if the
// plans deadlock.
//
// A step waits for the step before it, for the senders of its messages, and for the receives that
// make room for its own; it frees no room until then. No schedule changes what waits for what, so
// a deadlock is a cycle. Nothing waits for a later slice or for the end of a call, which is where
// lent messages are waited for, so any cycle lies within one slice, and one slice proves any
// number. Leaving out the steps of empty blocks, or adding room, only removes waits.
std::vector<int> order_steps(const Graph& graph);

}  // namespace ringfold::detail
