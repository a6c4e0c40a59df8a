#include "adapters/torch/errors.hpp"

#include "adapters/torch/interpreter.hpp"
#include "ringfold/error.hpp"

namespace ringfold::pytorch {

std::exception_ptr current_failure() {
  try {
    try {
      throw;
    } catch (const Error& error) {
      fail(error.what(), " (ringfold ", to_string(error.code()), " error)");
    }
  } catch (...) {
    return std::current_exception();
  }
}

void rethrow_for_python() {
  throw_if_interrupted();
  std::rethrow_exception(current_failure());
}

}  // namespace ringfold::pytorch
