// One rank's device: its streams, and memory that is mirrored on the host.
//
// Allocating, freeing and pageable copies may wait for a peer's kernel, which waits for this rank.
// So all memory is allocated before any rank launches, and is copied only from and to pinned
// memory.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <span>

#include "tests/api/checks.hpp"

namespace ringfold::test {

void expect_cuda(cudaError_t error, const char* call, const char* file, int line);
#define EXPECT_CUDA(...) \
  ::ringfold::test::expect_cuda((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

// Elements on the device, and their mirror.
struct Array {
  Buffer device;
  std::byte* host = nullptr;

  std::size_t bytes() const { return device.count * device.element_bytes; }

  template <Element T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(host), bytes() / sizeof(T)};
  }
};

class Gpu {
 public:
  // Makes the device this thread's current one. `meeting` is shared by all ranks of the group.
  Gpu(Communicator group, int device_number, std::size_t bytes, SharedCount& meeting);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  // Aligned as by cudaMalloc. It lasts until clear().
  Array take(std::size_t count, DataType type = DataType::uint8);
  std::size_t room() const { return capacity_ - taken_; }
  void clear() { taken_ = 0; }

  // Both copy all that was taken, and wait for that.
  void upload();
  void download();
  // Waits for both streams.
  void drain();

  CallOptions on_stream(std::string_view algorithm = {}) const {
    return {.algorithm = algorithm, .stream = stream};
  }

  // Of the world, since the rank's body began.
  std::uint64_t calls() const { return world.statistics().calls - earlier_calls; }

  // Collective. A prepared part of the world, which lives until all ranks are through.
  Communicator split(int color, int key = 0);
  // A barrier behind the library's back.
  void meet() { meeting_.meet(ranks); }

  Communicator world;
  const int rank;
  const int ranks;
  const int device;
  Stream stream = nullptr;
  Stream other_stream = nullptr;
  std::uint64_t earlier_calls = 0;

 private:
  void copy(void* to, const void* from);

  SharedCount& meeting_;
  std::vector<Communicator> parts_;
  void* memory_ = nullptr;
  void* mirror_ = nullptr;
  std::size_t capacity_;
  std::size_t taken_ = 0;
};

// What `enqueue` puts on a stream, ready to be replayed.
class Graph {
 public:
  Graph(Stream stream, const std::function<void()>& enqueue);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void replay(Stream stream) const;

 private:
  cudaGraphExec_t executable_ = nullptr;
};

// Throws the error that ends a device call, whether it is known at once or when the stream has
// drained. Either way the stream must drain.
void call_and_check(Gpu& gpu, const Communicator& group, const std::function<void()>& call);

}  // namespace ringfold::test
