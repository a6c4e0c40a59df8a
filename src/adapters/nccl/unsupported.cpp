// What ringfold cannot do.

#include "group.hpp"

namespace ringfold::detail::nccl {
namespace {

constexpr std::string_view kRevoking =
    "ringfold cannot revoke a communicator; use ncclCommShrink with NCCL_SHRINK_ABORT, or abort it";
constexpr std::string_view kDeviceApi = "ringfold does not have NCCL's device API";

ncclResult_t refuse(std::string_view function, std::string_view why) {
  return grouped(function, [&](Deferred&) { fail(ncclInvalidUsage, "{}", why); });
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclCommRevoke(ncclComm_t, int) { return refuse(__func__, kRevoking); }
RINGFOLD_PNCCL(ncclCommRevoke);

// These two are the way into the device API. Its header, nccl_device.h, is for nvcc.
extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*) {
  return refuse(__func__, kDeviceApi);
}
RINGFOLD_PNCCL(ncclDevCommCreate);

extern "C" ncclResult_t ncclDevCommDestroy(ncclComm_t, const void*) {
  return refuse(__func__, kDeviceApi);
}
RINGFOLD_PNCCL(ncclDevCommDestroy);
