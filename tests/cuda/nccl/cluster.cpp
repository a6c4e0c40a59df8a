#include "tests/cuda/nccl/cluster.hpp"

#include <chrono>
#include <cstdio>
#include <numeric>
#include <thread>

namespace ringfold::test {
namespace {

using namespace std::chrono_literals;

int device_count() {
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess ? devices : 0;
}

}  // namespace

bool skipped() {
  REQUIRE_THAT(ncclGetErrorString(ncclInvalidUsage), mentions("ringfold"));
  if (device_count() > 0) return false;
  std::puts("SKIPPED: there is no CUDA device");
  return true;
}

int device_of(int rank) { return rank % device_count(); }

void ok(ncclResult_t result) {
  INFO(ncclGetLastError(nullptr));
  REQUIRE(result == ncclSuccess);
}

void ok(cudaError_t error) {
  INFO(cudaGetErrorName(error));
  REQUIRE(error == cudaSuccess);
}

void refused(ncclResult_t result, ncclResult_t expected, const std::string& text) {
  CAPTURE(text);
  CHECK(result == expected);
  CHECK_THAT(ncclGetLastError(nullptr), mentions(text));
}

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclNumResults;
  ok(ncclCommGetAsyncError(comm, &state));
  return state;
}

ncclResult_t state_after(ncclResult_t passing, ncclComm_t comm) {
  const auto deadline = std::chrono::steady_clock::now() + 120s;
  while (state_of(comm) == passing) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::sleep_for(1ms);
  }
  return state_of(comm);
}

Ints counting(int first, std::size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Cluster::Cluster(int ranks, Start start) : comms(ranks) {
  Ints devices;
  for (int rank = 0; rank < ranks; ++rank) {
    devices.push_back(device_of(rank));
    streams.push_back(new_stream(rank));
  }
  if (start == Start::init_all) ok(ncclCommInitAll(comms.data(), ranks, devices.data()));
}

Cluster::~Cluster() {
  for (ncclComm_t comm : comms) ncclCommAbort(comm);
  for (cudaStream_t stream : all_streams_) cudaStreamDestroy(stream);
  for (void* data : memory_) ncclMemFree(data);
}

cudaStream_t Cluster::new_stream(int rank) {
  ok(cudaSetDevice(device_of(rank)));
  ok(cudaStreamCreateWithFlags(&all_streams_.emplace_back(), cudaStreamNonBlocking));
  return all_streams_.back();
}

void* Cluster::put_bytes(int rank, const void* values, std::size_t bytes) {
  ok(cudaSetDevice(device_of(rank)));
  ok(ncclMemAlloc(&memory_.emplace_back(), bytes));
  ok(cudaMemcpy(memory_.back(), values, bytes, cudaMemcpyHostToDevice));
  ok(cudaDeviceSynchronize());
  return memory_.back();
}

std::vector<int*> Cluster::put_on_each(const std::function<Ints(int)>& values_of) {
  std::vector<int*> buffers(size());
  for (int rank = 0; rank < size(); ++rank) buffers[rank] = put(rank, values_of(rank));
  return buffers;
}

void Cluster::enqueue(const std::function<void(int)>& calls) {
  ok(ncclGroupStart());
  try {
    for (int rank = 0; rank < size(); ++rank) calls(rank);
  } catch (...) {
    ncclGroupSimulateEnd(nullptr);
    throw;
  }
  ok(ncclGroupEnd());
}

void Cluster::drain() {
  for (cudaStream_t stream : all_streams_) ok(cudaStreamSynchronize(stream));
}

void Cluster::run(const std::function<void(int)>& calls) {
  enqueue(calls);
  drain();
  for (ncclComm_t comm : comms) ok(state_of(comm));
}

Ints Cluster::sum_ranks(const std::vector<ncclComm_t>& over) {
  const auto data = put_on_each([&](int rank) { return Ints{over[rank] ? rank + 1 : 0}; });
  enqueue([&](int rank) {
    if (over[rank] == nullptr) return;
    ok(ncclAllReduce(data[rank], data[rank], 1, ncclInt, ncclSum, over[rank], streams[rank]));
  });
  drain();
  Ints sums(size());
  for (int rank = 0; rank < size(); ++rank) sums[rank] = get(data[rank], 1).front();
  return sums;
}

Gate::Gate(cudaStream_t stream) : stream_(stream) {
  const auto hold = [](void* open) {
    while (!*static_cast<std::atomic<bool>*>(open)) std::this_thread::sleep_for(1ms);
  };
  ok(cudaLaunchHostFunc(stream, hold, &open_));
}

Gate::~Gate() {
  open_ = true;
  cudaStreamSynchronize(stream_);
}

void Gate::open() {
  std::this_thread::sleep_for(50ms);
  open_ = true;
}

}  // namespace ringfold::test
