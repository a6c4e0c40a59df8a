#include "tests/cuda/collectives/gpu.hpp"

#include <fmt/core.h>

#include <utility>

namespace ringfold::test {

void expect_cuda(cudaError_t error, const char* call, const char* file, int line) {
  if (error == cudaSuccess) return;
  expect(false, fmt::format("{} to succeed, got: {}", call, cudaGetErrorString(error)), file, line);
}

Gpu::Gpu(Communicator group, int device_number, std::size_t bytes, SharedCount& meeting)
    : world(std::move(group)),
      rank(world.rank()),
      ranks(world.size()),
      device(device_number),
      meeting_(meeting),
      capacity_(bytes) {
  EXPECT_CUDA(cudaSetDevice(device));
  EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  EXPECT_CUDA(cudaStreamCreateWithFlags(&other_stream, cudaStreamNonBlocking));
  EXPECT_CUDA(cudaMalloc(&memory_, bytes));
  EXPECT_CUDA(cudaMallocHost(&mirror_, bytes));
}

Gpu::~Gpu() {
  parts_.clear();
  world = {};
  cudaStreamDestroy(stream);
  cudaStreamDestroy(other_stream);
  cudaFree(memory_);
  cudaFreeHost(mirror_);
}

Array Gpu::take(std::size_t count, DataType type) {
  constexpr std::size_t kAlignment = 256;
  const std::size_t bytes = (count * size_of(type) + kAlignment - 1) / kAlignment * kAlignment;
  EXPECT(bytes <= room());
  const std::size_t offset = std::exchange(taken_, taken_ + bytes);
  return {{static_cast<std::byte*>(memory_) + offset, count, type},
          static_cast<std::byte*>(mirror_) + offset};
}

void Gpu::copy(void* to, const void* from) {
  EXPECT_CUDA(cudaMemcpyAsync(to, from, taken_, cudaMemcpyDefault, stream));
  EXPECT_CUDA(cudaStreamSynchronize(stream));
}

void Gpu::upload() { copy(memory_, mirror_); }

void Gpu::download() { copy(mirror_, memory_); }

void Gpu::drain() {
  EXPECT_CUDA(cudaStreamSynchronize(stream));
  EXPECT_CUDA(cudaStreamSynchronize(other_stream));
}

Communicator Gpu::split(int color, int key) {
  Communicator part = world.split(color, key);
  if (part) part.prepare_device(device);
  // Preparing allocates, so no other part may launch yet.
  meet();
  return parts_.emplace_back(part);
}

Graph::Graph(Stream stream, const std::function<void()>& enqueue) {
  // Ranks may be threads, and the others go on calling CUDA.
  EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  enqueue();
  cudaGraph_t graph = nullptr;
  EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
  EXPECT_CUDA(cudaGraphInstantiate(&executable_, graph, 0));
  EXPECT_CUDA(cudaGraphDestroy(graph));
}

Graph::~Graph() { cudaGraphExecDestroy(executable_); }

void Graph::replay(Stream stream) const { EXPECT_CUDA(cudaGraphLaunch(executable_, stream)); }

void call_and_check(Gpu& gpu, const Communicator& group, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error&) {
    gpu.drain();
    throw;
  }
  gpu.drain();
  group.check();
}

}  // namespace ringfold::test
