// What ncclGroupStart and ncclGroupEnd promise.

#include "tests/cuda/nccl/cluster.hpp"

namespace ringfold::test {
namespace {

ncclResult_t add_up(Cluster& cluster, int rank, int* data) {
  return ncclAllReduce(data, data, 1, ncclInt, ncclSum, cluster.comms[rank], cluster.streams[rank]);
}

TEST_CASE("only the outermost group's end starts anything") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int rank) { return Ints{rank + 1}; });
  ok(ncclGroupStart());
  for (int layer = 0; layer < 3; ++layer)
    pair.enqueue([&](int rank) { ok(add_up(pair, rank, data[rank])); });
  pair.drain();
  CHECK(pair.get(data[0], 1) == Ints{1});
  ok(ncclGroupEnd());
  pair.drain();
  CHECK(pair.get(data[0], 1) == Ints{12});
  refused(ncclGroupEnd(), ncclInvalidUsage, "no group is open");
}

TEST_CASE("a group mixes communicators, collectives and transfers in any order") {
  if (skipped()) return;
  constexpr int kRanks = 3;
  // More than a simulated link holds, so that a send cannot finish before its receive has begun.
  constexpr int kLarge = 1 << 16;
  Cluster cluster(kRanks);
  std::vector<ncclComm_t> twins(kRanks);
  cluster.enqueue(
      [&](int rank) { ok(ncclCommSplit(cluster.comms[rank], 0, 0, &twins[rank], nullptr)); });
  const auto sent = cluster.put_on_each([](int rank) { return counting(rank, kLarge); });
  const auto received = cluster.put_on_each([](int) { return Ints(kLarge); });
  const auto small = cluster.put_on_each([](int rank) { return Ints{rank + 1, rank + 1, 0}; });
  cluster.run([&](int rank) {
    ncclComm_t comm = cluster.comms[rank];
    cudaStream_t stream = cluster.streams[rank];
    int* const own = small[rank];
    const std::function<ncclResult_t()> calls[] = {
        [&] { return ncclSend(sent[rank], kLarge, ncclInt, (rank + 1) % kRanks, comm, stream); },
        [&] { return ncclAllReduce(own + 1, own + 1, 1, ncclInt, ncclMax, twins[rank], stream); },
        [&] { return add_up(cluster, rank, own); },
        [&] { return ncclSend(sent[rank] + 9, 1, ncclInt, rank, comm, stream); },
        [&] {
          return ncclRecv(received[rank], kLarge, ncclInt, (rank + 2) % kRanks, comm, stream);
        },
        [&] { return ncclRecv(own + 2, 1, ncclInt, rank, comm, stream); }};
    for (std::size_t i = 0; i < std::size(calls); ++i) ok(calls[(i + rank) % std::size(calls)]());
  });
  for (int rank = 0; rank < kRanks; ++rank) {
    CHECK(cluster.get(small[rank], 3) == Ints{6, 3, rank + 9});
    const bool arrived =
        cluster.get(received[rank], kLarge) == counting((rank + 2) % kRanks, kLarge);
    CHECK(arrived);
    ok(ncclCommDestroy(twins[rank]));
  }
}

TEST_CASE("transfers on several streams wait for all of them, and all wait for the transfers") {
  if (skipped()) return;
  Cluster pair(2);
  const cudaStream_t second[] = {pair.new_stream(0), pair.new_stream(1)};
  // Sent, received, and the one that is copied to the first or from the second.
  const auto data = pair.put_on_each([](int rank) { return Ints{rank, -1, rank == 0 ? 42 : -1}; });
  Gate gate(second[0]);
  ok(cudaMemcpyAsync(data[0], data[0] + 2, sizeof(int), cudaMemcpyDeviceToDevice, second[0]));
  ok(ncclGroupStart());
  ok(ncclRecv(data[0] + 1, 1, ncclInt, 1, pair.comms[0], pair.streams[0]));
  ok(ncclSend(data[0], 1, ncclInt, 1, pair.comms[0], second[0]));
  ok(ncclSend(data[1], 1, ncclInt, 0, pair.comms[1], pair.streams[1]));
  ok(ncclRecv(data[1] + 1, 1, ncclInt, 0, pair.comms[1], second[1]));
  ok(ncclGroupEnd());
  ok(cudaMemcpyAsync(data[1] + 2, data[1] + 1, sizeof(int), cudaMemcpyDeviceToDevice, second[1]));
  gate.open();
  pair.drain();
  CHECK(pair.get(data[0], 3) == Ints{42, 1, 42});
  CHECK(pair.get(data[1], 3) == Ints{1, 42, 42});
}

TEST_CASE("a group can be captured and replayed") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int rank) { return Ints{rank + 1, 0}; });
  for (cudaStream_t stream : pair.streams)
    ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  pair.enqueue([&](int rank) {
    ok(add_up(pair, rank, data[rank]));
    ok(ncclSend(data[rank], 1, ncclInt, 1 - rank, pair.comms[rank], pair.streams[rank]));
    ok(ncclRecv(data[rank] + 1, 1, ncclInt, 1 - rank, pair.comms[rank], pair.streams[rank]));
  });
  cudaGraph_t graphs[2];
  cudaGraphExec_t replays[2];
  for (int rank : {0, 1}) ok(cudaStreamEndCapture(pair.streams[rank], &graphs[rank]));
  for (int rank : {0, 1}) {
    ok(cudaSetDevice(device_of(rank)));
    ok(cudaGraphInstantiate(&replays[rank], graphs[rank], 0));
    ok(cudaGraphUpload(replays[rank], pair.streams[rank]));
  }
  for (int turn = 0; turn < 6; ++turn)
    ok(cudaGraphLaunch(replays[turn % 2], pair.streams[turn % 2]));
  pair.drain();
  for (int rank : {0, 1}) {
    CHECK(pair.get(data[rank], 2) == Ints{12, 12});
    ok(cudaGraphExecDestroy(replays[rank]));
    ok(cudaGraphDestroy(graphs[rank]));
  }
}

TEST_CASE("a refused call spoils its whole group, and nothing else") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int rank) { return Ints{rank + 1}; });
  ncclComm_t child = nullptr;
  ok(ncclGroupStart());
  ok(ncclGroupStart());
  ok(ncclCommSplit(pair.comms[0], 0, 0, &child, nullptr));
  ok(add_up(pair, 0, data[0]));
  refused(ncclBcast(data[1], 1, ncclInt, 2, pair.comms[1], pair.streams[1]), ncclInvalidArgument,
          "ncclBcast: the root is 2");
  ok(add_up(pair, 1, data[1]));
  ok(ncclGroupEnd());
  refused(ncclGroupEnd(), ncclInvalidArgument, "ncclGroupEnd: the root is 2");
  refused(state_of(child), ncclInvalidArgument, "the root is 2");
  ok(ncclCommDestroy(child));

  ok(ncclGroupStart());
  for (int rank : {0, 1}) ok(add_up(pair, rank, data[rank]));
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  refused(ncclGroupSimulateEnd(&info), ncclInvalidUsage, "cannot estimate");

  pair.run([&](int rank) { ok(add_up(pair, rank, data[rank])); });
  CHECK(pair.get(data[0], 1) == Ints{3});
}

TEST_CASE("a launch that fails in the middle of a group leaves no kernel waiting") {
  if (skipped()) return;
  Cluster pair(2);
  const auto data = pair.put_on_each([](int) { return Ints{0}; });
  ok(ncclGroupStart());
  ok(ncclRecv(data[0], 1, ncclInt, 1, pair.comms[0], pair.streams[0]));
  ok(ncclSend(data[1], 1, ncclInt, 0, pair.comms[1], pair.streams[1]));
  ok(ncclSend(data[1], 1, ncclInt, 1, pair.comms[1], pair.streams[1]));
  refused(ncclGroupEnd(), ncclInvalidArgument, "sends to itself");
  pair.drain();
  for (ncclComm_t comm : pair.comms) refused(state_of(comm), ncclRemoteError, "sends to itself");
}

TEST_CASE("ranks on one device work, unless they share a stream") {
  if (skipped()) return;
  Cluster pair(2, Cluster::Start::by_the_test);
  const int devices[] = {0, 0};
  ok(ncclCommInitAll(pair.comms.data(), 2, devices));
  int* const data[] = {pair.put(0, Ints{1}), pair.put(0, Ints{2})};
  pair.streams[1] = pair.streams[0];
  ok(ncclGroupStart());
  for (int rank : {0, 1}) ok(add_up(pair, rank, data[rank]));
  refused(ncclGroupEnd(), ncclInvalidUsage, "ranks 0 and 1 use the same stream");
  pair.streams[1] = pair.new_stream(0);
  pair.run([&](int rank) { ok(add_up(pair, rank, data[rank])); });
  CHECK(pair.get(data[1], 1) == Ints{3});
}

}  // namespace
}  // namespace ringfold::test
