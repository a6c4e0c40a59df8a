// Allocation is real. Registration is a hint that ringfold has no use for, since its peers never
// touch the caller's buffers: it succeeds with a null handle, as in NCCL with registration off.

#include "comm.hpp"

namespace ringfold::detail::nccl {
namespace {

void check_handle(const void* handle) {
  if (handle != nullptr) fail(ncclInvalidArgument, "the handle did not come from this library");
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return guarded(__func__, [&] {
    non_null(ptr, "ptr") = nullptr;
    check_cuda(cudaMalloc(ptr, size), fmt::format("allocating {} bytes", size));
  });
}
RINGFOLD_PNCCL(ncclMemAlloc);

ncclResult_t ncclMemFree(void* ptr) {
  return guarded(__func__, [&] { check_cuda(cudaFree(ptr), "freeing device memory"); });
}
RINGFOLD_PNCCL(ncclMemFree);

ncclResult_t ncclCommRegister(ncclComm_t comm, void*, size_t, void** handle) {
  return guarded(__func__, [&] {
    find_comm(comm);
    non_null(handle, "handle") = nullptr;
  });
}
RINGFOLD_PNCCL(ncclCommRegister);

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return guarded(__func__, [&] {
    find_comm(comm);
    check_handle(handle);
  });
}
RINGFOLD_PNCCL(ncclCommDeregister);

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void*, size_t, ncclWindow_t* win, int) {
  return guarded(__func__, [&] {
    find_comm(comm);
    non_null(win, "win") = nullptr;
  });
}
RINGFOLD_PNCCL(ncclCommWindowRegister);

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return guarded(__func__, [&] {
    find_comm(comm);
    check_handle(win);
  });
}
RINGFOLD_PNCCL(ncclCommWindowDeregister);
