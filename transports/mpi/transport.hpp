#pragma once

#include <memory>

#include "ringfold/transport.hpp"
#include "transports/mpi/post.hpp"

namespace ringfold::detail::mpi {

// A post carries one transport at most.
std::unique_ptr<transport::Transport> make_transport(std::shared_ptr<Post> post,
                                                     const transport::Setup& setup);

}  // namespace ringfold::detail::mpi
