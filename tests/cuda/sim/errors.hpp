// How the body of a runtime function returns an error.
#pragma once

#include <driver_types.h>

#include "kernel_abi.hpp"

namespace ringfold::test::sim {

struct Refusal {
  cudaError_t error;
};

inline void require(bool holds, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!holds) throw Refusal{otherwise};
}

// The place for a function's result.
template <class T>
T& out(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace ringfold::test::sim
