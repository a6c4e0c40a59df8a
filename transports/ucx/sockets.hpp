// UCX's own TCP sockets, which its API does not show.
#pragma once

namespace ringfold::detail::ucx {

// Ends the sending side of every connection of a worker, after what the kernel already holds.
void stop_sending(int worker_descriptor);

}  // namespace ringfold::detail::ucx
