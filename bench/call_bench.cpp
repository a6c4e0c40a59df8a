// What a small call costs beyond moving its bytes.

#include <benchmark/benchmark.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "ringfold/ringfold.hpp"

namespace {

using Pair = std::array<float, 2>;

// The least that two threads can do to sum two floats: no checks, one cache line each way.
class BareExchange {
 public:
  void all_reduce(int rank, std::uint32_t call, Pair& values) {
    Line& mine = lines_[rank][call % kLines];
    mine.values = values;
    mine.call.store(call, std::memory_order_release);
    const Line& theirs = lines_[1 - rank][call % kLines];
    while (theirs.call.load(std::memory_order_acquire) != call) {
    }
    values = {values[0] + theirs.values[0], values[1] + theirs.values[1]};
  }

 private:
  static constexpr std::uint32_t kLines = 2;
  struct alignas(128) Line {
    std::atomic<std::uint32_t> call{0};
    Pair values{};
  };
  std::array<std::array<Line, kLines>, 2> lines_;
};

// Binds this thread to one of the processors that the process may use, for as long as it lives.
class Bound {
 public:
  Bound(const cpu_set_t& allowed, int index) : allowed_(allowed) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed) || index-- != 0) continue;
      cpu_set_t one{};
      CPU_SET(cpu, &one);
      sched_setaffinity(0, sizeof one, &one);
    }
  }
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  ~Bound() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_;
};

constexpr int kBatch = 2000;

template <typename Call>
double nanoseconds_each(Call call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kBatch; ++i) {
    Pair values{1, 2};
    call(values);
    benchmark::DoNotOptimize(values);
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         kBatch;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// Batches of the two alternate on the same two cores, so both see the same machine.
void overhead_beside_bare_exchange(benchmark::State& state) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (CPU_COUNT(&allowed) < 2) return state.SkipWithError("it needs two processors");

  const auto id = ringfold::UniqueId::create({.interface_name = "lo"});
  BareExchange exchange;
  std::vector<double> bare;
  std::vector<double> library;
  std::vector<double> overhead;
  const auto run = [&](int rank, auto keep_going) {
    const Bound bound(allowed, rank);
    ringfold::Communicator world = ringfold::Context::from_unique_id(id, rank, 2).world();
    for (std::uint32_t call = 0; keep_going();) {
      const double by_hand =
          nanoseconds_each([&](Pair& values) { exchange.all_reduce(rank, ++call, values); });
      const double by_ringfold = nanoseconds_each([&](Pair& values) { world.all_reduce(values); });
      if (rank != 0) continue;
      bare.push_back(by_hand);
      library.push_back(by_ringfold);
      overhead.push_back(by_ringfold - by_hand);
    }
  };
  std::thread partner(
      [&, left = state.max_iterations]() mutable { run(1, [&] { return left-- > 0; }); });
  run(0, [&] { return state.KeepRunning(); });
  partner.join();
  state.counters["bare_ns"] = median(bare);
  state.counters["ringfold_ns"] = median(library);
  state.counters["overhead_ns"] = median(overhead);
}
BENCHMARK(overhead_beside_bare_exchange)->UseRealTime();

// Checks, selection and the executor, with no link.
void one_rank(benchmark::State& state) {
  const auto id = ringfold::UniqueId::create({.interface_name = "lo"});
  ringfold::Communicator world = ringfold::Context::from_unique_id(id, 0, 1).world();
  Pair values{1, 2};
  while (state.KeepRunning()) {
    if (state.range(0) == 0) {
      world.all_reduce(values);
    } else {
      world.all_reduce_async(values).wait();
    }
  }
}
BENCHMARK(one_rank)->ArgName("async")->Arg(0)->Arg(1)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
