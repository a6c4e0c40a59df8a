// What ringfold cannot do.

#include "group.hpp"

namespace ringfold::detail::nccl {
namespace {

constexpr std::string_view kRecovery =
    "ringfold cannot rebuild a communicator from another's remains; abort it and create a new one";
constexpr std::string_view kDeviceApi = "ringfold does not have NCCL's device API";

ncclResult_t refuse(std::string_view function, std::string_view why) {
  return grouped(function, [&](Deferred&) { fail(ncclInvalidUsage, "{}", why); });
}

}  // namespace
}  // namespace ringfold::detail::nccl

using namespace ringfold::detail::nccl;

ncclResult_t ncclCommRevoke(ncclComm_t, int) { return refuse(__func__, kRecovery); }
RINGFOLD_PNCCL(ncclCommRevoke);

ncclResult_t ncclCommShrink(ncclComm_t, int*, int, ncclComm_t* newcomm, ncclConfig_t*, int) {
  if (newcomm != nullptr) *newcomm = nullptr;
  return refuse(__func__, kRecovery);
}
RINGFOLD_PNCCL(ncclCommShrink);

// These two are the way into the device API. Its header, nccl_device.h, is for nvcc.
extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*) {
  return refuse(__func__, kDeviceApi);
}
RINGFOLD_PNCCL(ncclDevCommCreate);

extern "C" ncclResult_t ncclDevCommDestroy(ncclComm_t, const void*) {
  return refuse(__func__, kDeviceApi);
}
RINGFOLD_PNCCL(ncclDevCommDestroy);
