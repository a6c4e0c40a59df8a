#pragma once

#include <memory>

#include "bootstrap/exchange.hpp"

namespace ringfold::detail::mpi {

// As MpiModule::join.
std::unique_ptr<Exchange> join(int fortran_communicator, const JoinOptions& options);

}  // namespace ringfold::detail::mpi
