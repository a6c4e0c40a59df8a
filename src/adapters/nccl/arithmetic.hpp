// NCCL's data types and operators in ringfold's terms. Both throw for what has no equivalent.
#pragma once

#include "comm.hpp"

namespace ringfold::detail::nccl {

// The 8-bit floats are opaque.
DataType type_of(ncclDataType_t type);

Reduction reduction_of(ncclRedOp_t op, ncclDataType_t type, const Comm& comm, int ranks);

}  // namespace ringfold::detail::nccl
