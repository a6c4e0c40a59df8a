// The calls that ask about a communicator or end it.

#include "group.hpp"

namespace ringfold::detail::nccl {
namespace {

// Waits for all that this rank has enqueued, by following it with a call that involves no peer.
void flush(Communicator& group, int device) {
  check_cuda(cudaSetDevice(device), "selecting the communicator's device");
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);
  const Outgoing send[] = {{{}, group.rank()}};
  const Incoming receive[] = {{{}, group.rank()}};
  group.exchange(send, receive, {.stream = stream});
  check_cuda(cudaStreamSynchronize(stream), "waiting for the communicator's calls");
  group.check();
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return grouped(__func__, [&](Deferred& deferred) {
    const std::shared_ptr<Comm> found = find_comm(comm);
    deferred.jobs.push_back({found, nullptr, [found, group = found->open_group()]() mutable {
                               found->mark_finalised();
                               flush(group, found->device);
                             }});
  });
}
RINGFOLD_PNCCL(ncclCommFinalize);

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    const std::shared_ptr<Comm> found = find_comm(comm);
    if (found->in_progress())
      fail(ncclInvalidArgument, "the communicator is still in progress; wait for it, or abort it");
    remove_handle(comm);
    found->close();
  });
}
RINGFOLD_PNCCL(ncclCommDestroy);

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    const std::shared_ptr<Comm> found = find_comm(comm);
    remove_handle(comm);
    found->abort();
  });
}
RINGFOLD_PNCCL(ncclCommAbort);

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const std::string_view function = __func__;
  return guarded(function, [&] {
    ncclResult_t& state = non_null(asyncError, "asyncError");
    const std::shared_ptr<Comm> found = find_comm(comm);
    state = ncclInProgress;
    if (!found->in_progress()) state = guarded(function, [&] { found->check(); });
  });
}
RINGFOLD_PNCCL(ncclCommGetAsyncError);

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guarded(__func__, [&] { non_null(count, "count") = find_comm(comm)->group().size(); });
}
RINGFOLD_PNCCL(ncclCommCount);

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded(__func__, [&] { non_null(rank, "rank") = find_comm(comm)->group().rank(); });
}
RINGFOLD_PNCCL(ncclCommUserRank);

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded(__func__, [&] { non_null(device, "device") = find_comm(comm)->device; });
}
RINGFOLD_PNCCL(ncclCommCuDevice);
