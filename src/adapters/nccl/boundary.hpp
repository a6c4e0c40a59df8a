// What every function of NCCL's API needs: exceptions inside, results outside.
#pragma once

#include <fmt/core.h>
#include <nccl.h>

#include <string>
#include <string_view>

// NCCL's profiling interface gives each function a second name. Follows the function's definition.
#define RINGFOLD_PNCCL(name) extern "C" [[gnu::alias(#name)]] decltype(name) p##name

namespace ringfold::detail::nccl {

// Thrown by the adapter itself.
struct Failure {
  ncclResult_t result = ncclInternalError;
  std::string message;
};

template <typename... Args>
[[noreturn]] void fail(ncclResult_t result, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure{result, fmt::format(format, std::forward<Args>(args)...)};
}

// The exception being handled, in NCCL's terms.
Failure current_failure() noexcept;

// Keeps the failure for ncclGetLastError(), prints it if NCCL_DEBUG asks, and returns its result.
ncclResult_t report(std::string_view function, const Failure& failure) noexcept;

template <typename Body>
ncclResult_t guarded(std::string_view function, Body body) noexcept {
  try {
    body();
    return ncclSuccess;
  } catch (...) {
    return report(function, current_failure());
  }
}

template <typename T>
T& non_null(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ncclInvalidArgument, "the argument `{}` is null", name);
  return *pointer;
}

void check_rank(std::string_view name, int rank, int size);

// Throws "<action> failed: <what CUDA says>" unless all is well.
void check_cuda(cudaError_t error, std::string_view action);

int current_device();

}  // namespace ringfold::detail::nccl
