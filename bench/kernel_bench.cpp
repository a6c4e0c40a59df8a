// The reduction kernels alone. Rates count the bytes of one source.
//
//   tiny/...    a few elements: the fixed cost of a call
//   local/...   every buffer stays in this core's caches
//   remote/...  another core rewrites one source before each call, as a peer does its slot
//
// The cases run on the best set; sets/... compares it with the others.

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "reduce/reduce.hpp"

namespace ringfold::detail {
namespace {

struct Case {
  DataType type = DataType::float32;
  Op op = Op::sum;
  std::size_t sources = 2;
  std::size_t bytes = 0;
  std::size_t destinations = 1;
  KernelSet set = kernel_sets().front();
};

// Repeated, it is a normal number near 1 or below in every floating-point type.
constexpr int kFill = 0x3f;

class Workload {
 public:
  explicit Workload(const Case& shape)
      : kernel_(shape.set.find(shape.type, shape.op)),
        // Staggered, so that the buffers do not compete for the same cache sets.
        stride_(shape.bytes / sizeof(Line) + 5),
        memory_(stride_ * (shape.sources + shape.destinations)) {
    std::memset(memory_.data(), kFill, memory_.size() * sizeof(Line));
    for (std::size_t i = 0; i < shape.sources; ++i) sources_.push_back(buffer(i));
    job_ = {sources_.data(),
            shape.sources,
            buffer(shape.sources),
            shape.destinations == 2 ? buffer(shape.sources + 1) : nullptr,
            shape.bytes / size_of(shape.type),
            shape.sources};
  }

  std::byte* buffer(std::size_t index) { return memory_[index * stride_].bytes; }
  void run() const { kernel_(job_); }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  ReduceKernel kernel_;
  std::size_t stride_;
  std::vector<Line> memory_;
  std::vector<const std::byte*> sources_;
  ReduceJob job_;
};

void count_bytes(benchmark::State& state, const Case& shape) {
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(shape.bytes));
}

void local(benchmark::State& state, const Case& shape) {
  const Workload work(shape);
  for ([[maybe_unused]] auto iteration : state) work.run();
  count_bytes(state, shape);
}

void remote(benchmark::State& state, const Case& shape) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0 || CPU_COUNT(&cores) < 2)
    return state.SkipWithError("needs two cores");
  enum class Turn { write, reduce, stop };
  alignas(64) std::atomic<Turn> turn = Turn::write;
  Workload work(shape);
  std::thread peer([&turn, slot = work.buffer(0), bytes = shape.bytes] {
    for (Turn now = turn; now != Turn::stop; now = turn) {
      if (now != Turn::write) continue;
      std::memset(slot, kFill, bytes);
      turn = Turn::reduce;
    }
  });
  const auto await_peer = [&turn] {
    while (turn != Turn::reduce) continue;
  };
  for ([[maybe_unused]] auto iteration : state) {
    await_peer();
    const auto start = std::chrono::steady_clock::now();
    work.run();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    state.SetIterationTime(took.count());
    turn = Turn::write;
  }
  await_peer();
  turn = Turn::stop;
  peer.join();
  count_bytes(state, shape);
}

void add(std::string_view group, const Case& shape) {
  const std::string name =
      fmt::format("{}/{}/{}/{}/in:{}/out:{}/bytes:{}", group, shape.set.name, to_string(shape.type),
                  to_string(shape.op), shape.sources, shape.destinations, shape.bytes);
  if (group == "remote")
    benchmark::RegisterBenchmark(name.c_str(), remote, shape)->UseManualTime();
  else
    benchmark::RegisterBenchmark(name.c_str(), local, shape);
}

void add_cases() {
  constexpr DataType kTrainingTypes[] = {DataType::float32, DataType::bfloat16, DataType::float16};
  for (const std::size_t sources : {2, 3, 4, 8})
    for (const std::size_t bytes : {4, 8, 28, 64})
      add("tiny", {.sources = sources, .bytes = bytes});

  for (const char* group : {"local", "remote"})
    for (const std::size_t sources : {2, 3, 4, 6, 8, 16})
      for (const std::size_t destinations : {1, 2})
        for (const std::size_t bytes : {1 << 10, 16 << 10, 256 << 10})
          for (const DataType type : kTrainingTypes)
            add(group, {type, Op::sum, sources, bytes, destinations});

  for (const DataType type : kDataTypes)
    for (const Op op : kOps)
      if (supports(type, op)) add("ops", {type, op, 3, 64 << 10});

  for (const KernelSet& set : kernel_sets())
    for (const DataType type : kTrainingTypes) add("sets", {type, Op::sum, 2, 64 << 10, 1, set});
}

}  // namespace
}  // namespace ringfold::detail

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  ringfold::detail::add_cases();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
