// Several ranks that the test's own thread drives through NCCL's API. They share devices if there
// are too few.
#pragma once

#include <nccl.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "tests/support/catch.hpp"

namespace ringfold::test {

// Says so if there is no device.
bool skipped();

int device_of(int rank);

// Each fails the test unless the call returned what the name says.
void ok(ncclResult_t result);
void ok(cudaError_t error);
void refused(ncclResult_t result, ncclResult_t expected, const std::string& text);

ncclResult_t state_of(ncclComm_t comm);
// Its state once that is another. It fails the test if that never comes.
ncclResult_t state_after(ncclResult_t passing, ncclComm_t comm);

using Ints = std::vector<int>;

// first, first + 1, ...
Ints counting(int first, std::size_t count);

class Cluster {
 public:
  enum class Start { init_all, by_the_test };

  explicit Cluster(int ranks, Start start = Start::init_all);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  // Aborts the communicators that are left.
  ~Cluster();

  int size() const { return static_cast<int>(comms.size()); }

  cudaStream_t new_stream(int rank);

  // These three may wait for the whole device, so they are not for while a kernel waits for a peer.
  template <typename T>
  T* put(int rank, const std::vector<T>& values) {
    return static_cast<T*>(put_bytes(rank, values.data(), values.size() * sizeof(T)));
  }
  std::vector<int*> put_on_each(const std::function<Ints(int)>& values_of);
  template <typename T>
  std::vector<T> get(const T* data, std::size_t count) {
    std::vector<T> values(count);
    ok(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

  // Makes each rank's calls in one group.
  void enqueue(const std::function<void(int)>& calls);
  void drain();
  // Both, and the communicators must be well afterwards.
  void run(const std::function<void(int)>& calls);

  // Runs an all-reduce on these communicators, one for each rank or null, of the ranks' numbers
  // plus 1. Returns what each rank got, or 0.
  Ints sum_ranks(const std::vector<ncclComm_t>& over);

  std::vector<ncclComm_t> comms;
  std::vector<cudaStream_t> streams;

 private:
  void* put_bytes(int rank, const void* values, std::size_t bytes);

  std::vector<cudaStream_t> all_streams_;
  std::vector<void*> memory_;
};

// Holds a stream up until it is opened.
class Gate {
 public:
  explicit Gate(cudaStream_t stream);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  // After a pause, in which work that wrongly does not wait for the gate can get ahead.
  void open();

 private:
  cudaStream_t stream_;
  std::atomic<bool> open_{false};
};

}  // namespace ringfold::test
