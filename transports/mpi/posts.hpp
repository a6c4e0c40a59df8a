// The process's posts, from their opening until their communicators are freed or MPI ends.
#pragma once

#include <chrono>
#include <memory>

#include "transports/mpi/post.hpp"

namespace ringfold::detail::mpi {

// Collective on the program's intracommunicator. The post closes with the last pointer to it, which
// takes a moment at most.
std::shared_ptr<Post> open_post(MPI_Comm comm, std::chrono::milliseconds timeout);

// As MpiModule::initialize.
void initialize();

// Start-up has waited in vain, so some rank may never reach MPI_Finalize.
void note_missing_rank() noexcept;

}  // namespace ringfold::detail::mpi
