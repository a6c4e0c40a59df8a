// Errors, as the types that PyTorch's own backends raise.
#pragma once

#include <c10/util/Exception.h>

#include <exception>

namespace ringfold::pytorch {

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  C10_THROW_ERROR(ValueError, c10::str("ringfold: ", parts...));
}

template <typename... Parts>
[[noreturn]] void refuse_type(const Parts&... parts) {
  C10_THROW_ERROR(TypeError, c10::str("ringfold: ", parts...));
}

template <typename... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  C10_THROW_ERROR(DistBackendError, c10::str(parts...));
}

// The exception being handled. The library's becomes a DistBackendError.
std::exception_ptr current_failure();

// Throws what interrupted this thread's wait, if anything did, and otherwise current_failure().
[[noreturn]] void rethrow_for_python();

}  // namespace ringfold::pytorch
