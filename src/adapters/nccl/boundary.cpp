#include "boundary.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <system_error>

#include "ringfold/error.hpp"

namespace ringfold::detail::nccl {
namespace {

struct Latest {
  std::mutex mutex;
  std::string message;
};

// Never destroyed: a program may exit with other threads inside calls.
Latest& latest_in_process() {
  static auto* const latest = new Latest;
  return *latest;
}

thread_local std::string latest_in_thread;

ncclResult_t result_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return ncclInvalidArgument;
    case ErrorCode::invalid_setting:
    case ErrorCode::unsupported:
    case ErrorCode::mismatch: return ncclInvalidUsage;
    case ErrorCode::timeout:
    case ErrorCode::peer_failed:
    case ErrorCode::aborted: return ncclRemoteError;
    case ErrorCode::system:
    case ErrorCode::out_of_memory: return ncclSystemError;
    case ErrorCode::internal: break;
  }
  return ncclInternalError;
}

bool warnings_wanted() {
  const char* level = std::getenv("NCCL_DEBUG");
  return level != nullptr &&
         std::ranges::any_of(std::array{"WARN", "INFO", "ABORT", "TRACE"},
                             [&](const char* name) { return strcasecmp(level, name) == 0; });
}

}  // namespace

Failure current_failure() noexcept try {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {result_of(error.code()), error.what()};
  } catch (const std::system_error& error) {
    return {ncclSystemError, error.what()};
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return {ncclInternalError, error.what()};
  }
} catch (...) {
  // Short enough to need no allocation.
  return {ncclSystemError, "out of memory"};
}

ncclResult_t report(std::string_view function, const Failure& failure) noexcept {
  try {
    std::string message = fmt::format("{}: {}", function, failure.message);
    // A program that polls a failed communicator is told once.
    if (message != latest_in_thread && warnings_wanted())
      std::fprintf(stderr, "NCCL WARN (ringfold) %s\n", message.c_str());
    latest_in_thread = message;
    Latest& latest = latest_in_process();
    const std::lock_guard lock(latest.mutex);
    latest.message = std::move(message);
  } catch (...) {
    latest_in_thread.clear();
  }
  return failure.result;
}

void check_rank(std::string_view name, int rank, int size) {
  if (rank < 0 || rank >= size)
    fail(ncclInvalidArgument, "the {} is {}, but the ranks are 0 to {}", name, rank, size - 1);
}

void check_cuda(cudaError_t error, std::string_view action) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  fail(ncclUnhandledCudaError, "{} failed: {} ({})", action, cudaGetErrorString(error),
       cudaGetErrorName(error));
}

int current_device() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "finding the current device");
  return device;
}

}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

// A later header changes nothing about which version's functions are here.
ncclResult_t ncclGetVersion(int* version) {
  return guarded(__func__, [&] {
    non_null(version, "version") = std::min(NCCL_VERSION_CODE, NCCL_VERSION(2, 28, 9));
  });
}
RINGFOLD_PNCCL(ncclGetVersion);

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "a CUDA call failed (ringfold; NCCL_DEBUG=WARN prints why)";
    case ncclSystemError:
      return "the system refused something (ringfold; NCCL_DEBUG=WARN prints what)";
    case ncclInternalError: return "internal error in ringfold (NCCL_DEBUG=WARN prints it)";
    case ncclInvalidArgument: return "invalid argument (ringfold; NCCL_DEBUG=WARN prints which)";
    case ncclInvalidUsage:
      return "invalid or unsupported usage (ringfold; NCCL_DEBUG=WARN prints why)";
    case ncclRemoteError:
      return "a rank died, aborted or kept the others waiting (ringfold; NCCL_DEBUG=WARN names it)";
    case ncclInProgress: return "in progress";
    default: return "unknown result code";
  }
}
RINGFOLD_PNCCL(ncclGetErrorString);

const char* ncclGetLastError(ncclComm_t) try {
  if (!latest_in_thread.empty()) return latest_in_thread.c_str();
  thread_local std::string copy;
  Latest& latest = latest_in_process();
  const std::lock_guard lock(latest.mutex);
  copy = latest.message;
  return copy.c_str();
} catch (...) {
  return "out of memory";
}
RINGFOLD_PNCCL(ncclGetLastError);

// NCCL_DEBUG is read anew for each message, so there is nothing to reload.
void ncclResetDebugInit() {}
extern "C" [[gnu::alias("ncclResetDebugInit")]] void pncclResetDebugInit();
