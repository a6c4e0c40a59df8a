#pragma once

namespace ringfold::test {

// For a rank: the Fortran handle of the communicator of its job.
int handle_of_running_ranks();

}  // namespace ringfold::test
