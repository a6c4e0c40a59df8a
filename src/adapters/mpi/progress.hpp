// MPI moves the program's messages only inside its own calls, and a taken call is not one. Yet a
// peer may need such a message before it can join the call.
#pragma once

namespace ringfold::detail::dropin {

void start_nudging();
void stop_nudging();

// Lets MPI make progress. Only for a thread that is inside a call of the program's.
void nudge();

}  // namespace ringfold::detail::dropin
