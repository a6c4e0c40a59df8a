// How communicators begin, split and end.

#include <future>
#include <thread>
#include <utility>

#include "tests/cuda/nccl/cluster.hpp"

namespace ringfold::test {
namespace {

using Start = Cluster::Start;

ncclUniqueId new_id() {
  ncclUniqueId id;
  ok(ncclGetUniqueId(&id));
  return id;
}

// Rank, size and device.
Ints identity_of(ncclComm_t comm) {
  Ints identity(3, -1);
  ok(ncclCommUserRank(comm, &identity[0]));
  ok(ncclCommCount(comm, &identity[1]));
  ok(ncclCommCuDevice(comm, &identity[2]));
  return identity;
}

ncclResult_t start_without_blocking(Cluster& cluster, int rank, ncclUniqueId id) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ok(cudaSetDevice(device_of(rank)));
  return ncclCommInitRankConfig(&cluster.comms[rank], cluster.size(), id, rank, &config);
}

TEST_CASE("one thread starts several ranks in a group, each on the device of its call") {
  if (skipped()) return;
  Cluster cluster(3, Start::by_the_test);
  ncclUniqueId id = new_id();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 4;
  cluster.enqueue([&](int rank) {
    ok(cudaSetDevice(device_of(rank)));
    ncclComm_t* const comm = &cluster.comms[rank];
    ok(rank == 0   ? ncclCommInitRank(comm, 3, id, rank)
       : rank == 1 ? ncclCommInitRankConfig(comm, 3, id, rank, &config)
                   : ncclCommInitRankScalable(comm, 3, rank, 1, &id, nullptr));
  });
  int current = -1;
  ok(cudaGetDevice(&current));
  CHECK(current == device_of(2));
  for (int rank = 0; rank < 3; ++rank)
    CHECK(identity_of(cluster.comms[rank]) == Ints{rank, 3, device_of(rank)});
  CHECK(cluster.sum_ranks(cluster.comms) == Ints{6, 6, 6});
}

TEST_CASE("one group splits a communicator twice, and the parts outlive it") {
  if (skipped()) return;
  Cluster cluster(3);
  std::vector<ncclComm_t> by_parity(3);
  std::vector<ncclComm_t> without_first(3, cluster.comms[0]);
  cluster.enqueue([&](int rank) {
    ok(ncclCommSplit(cluster.comms[rank], rank % 2, -rank, &by_parity[rank], nullptr));
    ok(ncclCommSplit(cluster.comms[rank], rank == 0 ? NCCL_SPLIT_NOCOLOR : 7, 0,
                     &without_first[rank], nullptr));
  });
  for (ncclComm_t& comm : cluster.comms) ok(ncclCommDestroy(std::exchange(comm, nullptr)));
  CHECK(identity_of(by_parity[0]) == Ints{1, 2, device_of(0)});
  CHECK(identity_of(by_parity[1]) == Ints{0, 1, device_of(1)});
  CHECK(identity_of(without_first[2]) == Ints{1, 2, device_of(2)});
  CHECK(cluster.sum_ranks(by_parity) == Ints{4, 2, 4});
  CHECK(cluster.sum_ranks(without_first) == Ints{0, 5, 5});
  for (const auto& comms : {by_parity, without_first}) {
    for (ncclComm_t comm : comms) ok(ncclCommDestroy(comm));
  }
}

TEST_CASE("non-blocking communicators start, split and finalise in the background") {
  if (skipped()) return;
  Cluster pair(2, Start::by_the_test);
  const ncclUniqueId id = new_id();
  CHECK(start_without_blocking(pair, 0, id) == ncclInProgress);
  CHECK(state_of(pair.comms[0]) == ncclInProgress);
  refused(ncclBcast(nullptr, 0, ncclInt, 0, pair.comms[0], nullptr), ncclInvalidArgument,
          "not ready");
  refused(ncclCommDestroy(pair.comms[0]), ncclInvalidArgument, "still in progress");
  CHECK(start_without_blocking(pair, 1, id) == ncclInProgress);
  for (ncclComm_t comm : pair.comms) ok(state_after(ncclInProgress, comm));
  CHECK(pair.sum_ranks(pair.comms) == Ints{3, 3});

  std::vector<ncclComm_t> twins(2);
  CHECK(ncclCommSplit(pair.comms[0], 0, 0, &twins[0], nullptr) == ncclInProgress);
  CHECK(state_of(pair.comms[0]) == ncclInProgress);
  CHECK(ncclCommSplit(pair.comms[1], 0, 0, &twins[1], nullptr) == ncclInProgress);
  for (ncclComm_t comm : pair.comms) ok(state_after(ncclInProgress, comm));
  CHECK(pair.sum_ranks(twins) == Ints{3, 3});
  for (ncclComm_t comm : twins) {
    CHECK(ncclCommFinalize(comm) == ncclInProgress);
    ok(state_after(ncclInProgress, comm));
    ok(ncclCommDestroy(comm));
  }
}

TEST_CASE("a non-blocking start-up can fail, and can be aborted") {
  if (skipped()) return;
  Cluster pair(2, Start::by_the_test);
  CHECK(start_without_blocking(pair, 0, {}) == ncclInProgress);
  refused(state_after(ncclInProgress, pair.comms[0]), ncclInvalidArgument, "all zeros");
  ok(ncclCommDestroy(pair.comms[0]));

  const ncclUniqueId id = new_id();
  CHECK(start_without_blocking(pair, 0, id) == ncclInProgress);
  ok(ncclCommAbort(std::exchange(pair.comms[0], nullptr)));
  // A latecomer is not left waiting for the rank that gave up.
  int* const data = pair.put(1, Ints{0});
  CHECK(start_without_blocking(pair, 1, id) == ncclInProgress);
  state_after(ncclInProgress, pair.comms[1]);
  ncclRecv(data, 1, ncclInt, 0, pair.comms[1], pair.streams[1]);
  refused(state_after(ncclSuccess, pair.comms[1]), ncclRemoteError, "rank 0");
}

TEST_CASE("finalising waits for what was enqueued, and ends the calls") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int rank) { return Ints{rank + 1}; });
  Gate gate(pair.streams[1]);
  pair.enqueue([&](int rank) {
    ok(ncclBcast(data[rank], 1, ncclInt, 1, pair.comms[rank], pair.streams[rank]));
  });
  [[maybe_unused]] const auto opening = std::async(std::launch::async, [&] { gate.open(); });
  ok(ncclCommFinalize(pair.comms[0]));
  ok(cudaStreamQuery(pair.streams[0]));
  ok(ncclCommFinalize(pair.comms[1]));
  CHECK(pair.get(data[0], 1) == Ints{2});
  ok(state_of(pair.comms[0]));
  refused(ncclCommFinalize(pair.comms[0]), ncclInvalidArgument, "finalised");
  refused(ncclBcast(data[0], 1, ncclInt, 0, pair.comms[0], pair.streams[0]), ncclInvalidArgument,
          "finalised");
}

TEST_CASE("another thread aborts a kernel that waits, and the other ranks learn of it") {
  if (skipped()) return;
  Cluster cluster(3);
  const auto data = cluster.put_on_each([](int) { return Ints{1}; });
  for (int rank : {0, 1}) {
    ok(ncclAllReduce(data[rank], data[rank], 1, ncclInt, ncclSum, cluster.comms[rank],
                     cluster.streams[rank]));
  }
  CHECK(cudaStreamQuery(cluster.streams[0]) == cudaErrorNotReady);
  auto aborting = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return ncclCommAbort(cluster.comms[0]);
  });
  cluster.drain();
  ok(aborting.get());
  int rank = 0;
  refused(ncclCommUserRank(std::exchange(cluster.comms[0], nullptr), &rank), ncclInvalidArgument,
          "destroyed");
  refused(state_of(cluster.comms[1]), ncclRemoteError, "rank 0 aborted");
  refused(ncclBcast(data[1], 1, ncclInt, 1, cluster.comms[1], cluster.streams[1]), ncclRemoteError,
          "ncclCommAbort was called");
}

TEST_CASE("shrinking leaves a rank out, of a healthy communicator or of one that waits for it") {
  if (skipped()) return;
  const int flags = GENERATE(NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT);
  Cluster cluster(3);
  const auto data = cluster.put_on_each([](int) { return Ints{1}; });
  if (flags == NCCL_SHRINK_ABORT) {
    for (int rank : {1, 2}) {
      ok(ncclAllReduce(data[rank], data[rank], 1, ncclInt, ncclSum, cluster.comms[rank],
                       cluster.streams[rank]));
    }
  }
  std::vector<ncclComm_t> rest(3);
  int gone = 0;
  cluster.enqueue([&](int rank) {
    if (rank != gone)
      ok(ncclCommShrink(cluster.comms[rank], &gone, 1, &rest[rank], nullptr, flags));
  });
  CHECK(identity_of(rest[2]) == Ints{1, 2, device_of(2)});
  if (flags == NCCL_SHRINK_ABORT) {
    for (ncclComm_t& comm : cluster.comms) ok(ncclCommAbort(std::exchange(comm, nullptr)));
  } else {
    CHECK(cluster.sum_ranks(cluster.comms) == Ints{6, 6, 6});
  }
  CHECK(cluster.sum_ranks(rest) == Ints{0, 5, 5});
  for (ncclComm_t comm : rest) ok(ncclCommDestroy(comm));
}

TEST_CASE("ranks that disagree about a call get an error instead of a hang") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int) { return Ints(8); });
  for (int rank : {0, 1}) {
    ok(ncclAllReduce(data[rank], data[rank], 7 + rank, ncclInt, ncclSum, pair.comms[rank],
                     pair.streams[rank]));
  }
  pair.drain();
  for (ncclComm_t comm : pair.comms) refused(state_of(comm), ncclInvalidUsage, "all_reduce");
}

}  // namespace
}  // namespace ringfold::test
