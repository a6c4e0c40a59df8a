#include "adapters/torch/interpreter.hpp"

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <exception>
#include <utility>

namespace ringfold::pytorch {
namespace {

thread_local std::exception_ptr interruption;

}  // namespace

Deadline deadline_in(std::chrono::milliseconds timeout) {
  constexpr std::chrono::years kNever{100};
  return timeout >= kNever ? Deadline::max() : Clock::now() + timeout;
}

bool interrupted() {
  if (interruption) return true;
  // Python runs no handler on another thread, which would only compete for the GIL.
  if (gettid() != getpid() || Py_IsInitialized() == 0) return false;
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return false;
  interruption = std::make_exception_ptr(pybind11::error_already_set());
  return true;
}

void throw_if_interrupted() {
  if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
}

WithoutGil::WithoutGil()
    : thread_state_(Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread()
                                                                       : nullptr) {}

WithoutGil::~WithoutGil() {
  if (thread_state_ != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
}

}  // namespace ringfold::pytorch
