#include <fmt/core.h>

#include "bench/device.hpp"
#include "cuda/runtime/runtime.hpp"
#include "failure.hpp"

namespace ringfold::cli {
namespace {

namespace runtime = detail::device;
using runtime::check;

using Graph = std::unique_ptr<CUgraph_st, runtime::Releaser<cudaGraphDestroy>>;
using Replayable = std::unique_ptr<CUgraphExec_st, runtime::Releaser<cudaGraphExecDestroy>>;

runtime::OwnedEvent make_timing_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating a CUDA event");
  return runtime::OwnedEvent(event);
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(bool uses_graphs) : uses_graphs_(uses_graphs) {}

  std::optional<Stream> stream() const override { return stream_.get(); }

  Memory allocate(const Context&, std::uint64_t bytes) override {
    constexpr std::string_view kPurpose = "a buffer of --maxbytes";
    if (bytes == 0) return {};
    return {buffers_.emplace_back(runtime::allocate_device(bytes, kPurpose)).get(),
            mirrors_.emplace_back(runtime::allocate_pinned(bytes, kPurpose)).get()};
  }
  void upload(Memory memory, std::size_t bytes) override {
    copy(memory.data, memory.mirror, bytes, cudaMemcpyHostToDevice);
  }
  void download(Memory memory, std::size_t bytes) override {
    copy(memory.mirror, memory.data, bytes, cudaMemcpyDeviceToHost);
  }

  double run(Communicator& group, const std::function<void()>& calls, int times) override {
    const Replayable graph = uses_graphs_ ? capture(calls) : nullptr;
    group.barrier();
    check(cudaEventRecord(start_.get(), stream_.get()), "recording an event");
    for (int i = 0; i < times; ++i) {
      if (graph) {
        check(cudaGraphLaunch(graph.get(), stream_.get()), "launching a graph");
      } else {
        calls();
      }
    }
    check(cudaEventRecord(end_.get(), stream_.get()), "recording an event");
    synchronize();
    group.check();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "reading the events");
    return 1e3 * milliseconds;
  }

 private:
  void synchronize() { check(cudaStreamSynchronize(stream_.get()), "waiting for the stream"); }

  void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying a buffer");
    synchronize();
  }

  Replayable capture(const std::function<void()>& calls) {
    // Other ranks may be threads, which must stay free to do what a capture forbids.
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal),
          "starting a capture");
    std::exception_ptr refusal;
    try {
      calls();
    } catch (...) {
      refusal = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_.get(), &captured);
    const Graph graph(captured);
    if (refusal) std::rethrow_exception(refusal);
    check(ended, "capturing a graph");

    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiate(&instance, captured, 0), "instantiating a graph");
    Replayable replayable(instance);
    // Otherwise the first replay would pay for it.
    check(cudaGraphUpload(instance, stream_.get()), "uploading a graph");
    synchronize();
    return replayable;
  }

  const bool uses_graphs_;
  const runtime::OwnedStream stream_ = runtime::make_stream();
  const runtime::OwnedEvent start_ = make_timing_event();
  const runtime::OwnedEvent end_ = make_timing_event();
  std::vector<runtime::DeviceMemory> buffers_;
  std::vector<runtime::PinnedMemory> mirrors_;
};

int count_gpus() {
  int count = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count == 0) error = cudaErrorNoDevice;
  if (error == cudaSuccess) return count;
  // CUDA's own words for this one speak only of an old driver.
  const std::string reason =
      error == cudaErrorInsufficientDriver
          ? fmt::format("there is no NVIDIA driver, or it is too old for CUDA {}",
                        CUDART_VERSION / 1000)
          : cudaGetErrorString(error);
  throw Failure(
      fmt::format("--device cuda: no usable GPU: {} ({})", reason, cudaGetErrorName(error)),
      kExitNoDevice);
}

Gpu describe(int index, int visible) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking for the GPU's properties");
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  std::string uuid;
  for (const char byte : properties.uuid.bytes)
    uuid += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {properties.name, uuid, index, visible,
          fmt::format("{}.{}", driver / 1000, driver % 1000 / 10)};
}

}  // namespace

OpenGpu open_cuda(int local_rank, bool uses_graphs) {
  const int visible = count_gpus();
  const int index = local_rank % visible;
  check(cudaSetDevice(index), "choosing a GPU");
  return {std::make_unique<CudaDevice>(uses_graphs), describe(index, visible)};
}

}  // namespace ringfold::cli
