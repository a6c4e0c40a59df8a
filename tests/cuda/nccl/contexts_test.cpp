// On the simulator only, which can tell where a process has contexts.

#include <thread>

#include "tests/cuda/nccl/cluster.hpp"
#include "tests/cuda/sim/control.hpp"

namespace ringfold::test {
namespace {

TEST_CASE("a communicator creates a context on its own device only, from whichever thread") {
  const sim::ScopedMachine machine;
  ok(cudaSetDevice(3));
  cudaStream_t streams[2] = {};
  for (cudaStream_t& stream : streams)
    ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  ncclUniqueId id;
  ok(ncclGetUniqueId(&id));
  ncclComm_t comm = nullptr;
  ok(ncclCommInitRank(&comm, 1, id, 0));

  std::vector<ncclResult_t> results;
  std::thread([&] {
    results = {ncclGroupStart(),
               ncclSend(nullptr, 0, ncclInt, 0, comm, streams[0]),
               ncclRecv(nullptr, 0, ncclInt, 0, comm, streams[1]),
               ncclGroupEnd(),
               ncclCommFinalize(comm),
               ncclCommDestroy(comm)};
  }).join();
  for (const ncclResult_t result : results) ok(result);
  CHECK(sim::initialized_devices() == Ints{3});
}

}  // namespace
}  // namespace ringfold::test
