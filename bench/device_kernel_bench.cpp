// The device's data mover on every multiprocessor of the first GPU, in turns with a
// device-to-device cudaMemcpyAsync. Rates count every byte read or written.
//
//   aligned/...  of_copy is the kernel's rate over the copy's. The target is 0.9.
//   skewed/...   one source and one destination lie off a 16-byte boundary, as a user's buffers
//   may.
//                skewed_of_copy is the same ratio, and has no target.
//
// --bytes=N sets the size of each buffer. The default is far beyond any GPU's cache.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <vector>

#include "cuda/runtime/runtime.hpp"
#include "tests/cuda/kernels/job_kernel.hpp"

namespace ringfold::detail::device {
namespace {

constexpr std::uint32_t kMostSources = 16;
constexpr std::uint32_t kMostDestinations = 2;

struct Case {
  DataType type = DataType::opaque;
  Op op = Op::sum;
  std::uint32_t sources = 1;
  std::uint32_t destinations = 1;
  std::size_t skew = 0;
};

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, 0), "asking about the GPU");
  return value;
}

class Rig {
 public:
  explicit Rig(std::size_t bytes) : bytes_(bytes) {
    for (DeviceMemory& buffer : buffers_) {
      buffer = allocate_device(bytes + 16, "the benchmark");
      // Repeated, it is a normal number in every floating-point type.
      check(cudaMemsetAsync(buffer.get(), 0x3f, bytes + 16, stream_.get()), "filling a buffer");
    }
    for (OwnedEvent& event : events_) {
      cudaEvent_t timed = nullptr;
      check(cudaEventCreate(&timed), "creating an event");
      event.reset(timed);
    }
  }

  void measure(benchmark::State& state, const Case& shape) {
    const ReduceJob job = prepare(shape);
    take_turns(job);
    double copy_seconds = 0, kernel_seconds = 0;
    for ([[maybe_unused]] auto iteration : state) {
      take_turns(job);
      copy_seconds += seconds_after(0);
      kernel_seconds += seconds_after(1);
      state.SetIterationTime(seconds_after(1));
    }
    const auto each = state.iterations() * static_cast<std::int64_t>(bytes_);
    const auto moved = each * (shape.sources + shape.destinations);
    const double copy_rate = 2 * static_cast<double>(each) / copy_seconds;
    state.SetBytesProcessed(moved);
    state.counters["copy_bytes_per_second"] =
        benchmark::Counter(copy_rate, benchmark::Counter::kDefaults, benchmark::Counter::kIs1024);
    state.counters[shape.skew == 0 ? "of_copy" : "skewed_of_copy"] =
        static_cast<double>(moved) / kernel_seconds / copy_rate;
  }

 private:
  ReduceJob prepare(const Case& shape) {
    std::array<std::byte*, kMostSources + kMostDestinations> list{};
    for (std::size_t i = 0; i < list.size(); ++i)
      list[i] = buffers_[i].get() + (i % kMostSources == 0 ? shape.skew : 0);
    check(cudaMemcpyAsync(pointers_.get(), list.data(), sizeof(list), cudaMemcpyHostToDevice,
                          stream_.get()),
          "copying the job's pointers");
    check(cudaStreamSynchronize(stream_.get()), "preparing a job");
    const auto* table = reinterpret_cast<std::byte* const*>(pointers_.get());
    return {.sources = table,
            .destinations = table + kMostSources,
            .source_count = shape.sources,
            .destination_count = shape.destinations,
            .bytes = bytes_,
            .only_copies = shape.type == DataType::opaque,
            .type = shape.type,
            .op = shape.op,
            .divisor = shape.sources,
            .scaled_source = 0,
            .factor = 3};
  }

  void take_turns(const ReduceJob& job) {
    // The first copy keeps the GPU busy while the rest is queued, so no launch is timed.
    copy(kMostSources - 1);
    mark(0);
    copy(kMostSources - 2);
    mark(1);
    check(test::launch_job(job, blocks_, threads_, stream_.get()), "launching the kernel");
    mark(2);
    check(cudaStreamSynchronize(stream_.get()), "running the kernel");
  }

  void copy(std::size_t source) {
    check(cudaMemcpyAsync(buffers_.back().get(), buffers_[source].get(), bytes_,
                          cudaMemcpyDeviceToDevice, stream_.get()),
          "copying");
  }

  void mark(std::size_t event) {
    check(cudaEventRecord(events_[event].get(), stream_.get()), "recording an event");
  }

  double seconds_after(std::size_t event) const {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, events_[event].get(), events_[event + 1].get()),
          "reading the time");
    return milliseconds / 1e3;
  }

  std::size_t bytes_;
  unsigned blocks_ = attribute(cudaDevAttrMultiProcessorCount);
  unsigned threads_ =
      std::min<unsigned>(attribute(cudaDevAttrMaxThreadsPerBlock), test::kMostJobThreads);
  OwnedStream stream_ = make_stream();
  std::array<DeviceMemory, kMostSources + kMostDestinations> buffers_;
  DeviceMemory pointers_ = allocate_device(buffers_.size() * sizeof(void*), "a job's pointers");
  std::array<OwnedEvent, 3> events_;
};

std::vector<Case> cases() {
  std::vector<Case> all = {{.destinations = 1}, {.destinations = 2}};
  for (const DataType type : {DataType::float32, DataType::bfloat16, DataType::float16}) {
    for (const std::uint32_t sources : {2, 3, 4, 8, 16}) all.push_back({type, Op::sum, sources});
    all.push_back({type, Op::sum, 2, 2});
    all.push_back({type, Op::average, 3});
    all.push_back({type, Op::premultiplied_sum, 2});
    all.push_back({type, Op::max, 2});
  }
  for (const DataType type : {DataType::int8, DataType::int32, DataType::int64, DataType::float64})
    for (const std::uint32_t sources : {2, 8}) all.push_back({type, Op::sum, sources});

  for (const std::size_t skew : {4, 2, 1}) {
    all.push_back({.skew = skew});
    for (const std::uint32_t sources : {2, 8})
      all.push_back({DataType::bfloat16, Op::sum, sources, 1, skew});
  }
  return all;
}

void run(std::size_t bytes) {
  Rig rig(bytes);
  for (const Case& shape : cases()) {
    const std::string name = fmt::format(
        "{}/{}/{}/in:{}/out:{}/bytes:{}",
        shape.skew == 0 ? "aligned" : fmt::format("skewed/by:{}", shape.skew),
        to_string(shape.type), shape.type == DataType::opaque ? "copy" : to_string(shape.op),
        shape.sources, shape.destinations, bytes);
    benchmark::RegisterBenchmark(
        name.c_str(), [&rig, shape](benchmark::State& state) { rig.measure(state, shape); })
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}

// 0 unless `argument` is --bytes=N, with N whole elements of every type.
std::size_t parse_bytes(std::string_view argument) {
  constexpr std::string_view kOption = "--bytes=";
  if (!argument.starts_with(kOption)) return 0;
  std::size_t bytes = 0;
  const char* const end = argument.data() + argument.size();
  const bool whole = std::from_chars(argument.data() + kOption.size(), end, bytes).ptr == end;
  return whole && bytes % 8 == 0 ? bytes : 0;
}

}  // namespace
}  // namespace ringfold::detail::device

int main(int argc, char** argv) {
  using namespace ringfold::detail::device;
  benchmark::Initialize(&argc, argv);
  const std::size_t bytes = argc == 1 ? 256 << 20 : parse_bytes(argv[1]);
  if (argc > 2 || bytes == 0) {
    fmt::print(stderr, "Usage: device_kernel_bench [--bytes=MULTIPLE_OF_8] [--benchmark_...]\n");
    return 2;
  }
  try {
    int devices = 0;
    check(cudaGetDeviceCount(&devices), "looking for a GPU");
    run(bytes);
  } catch (const std::exception& error) {
    fmt::print(stderr, "device_kernel_bench: {}\n", error.what());
    return 1;
  }
}
