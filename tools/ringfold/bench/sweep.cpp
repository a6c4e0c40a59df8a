#include "bench/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>

#include "bench/reference.hpp"
#include "failure.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

// Unless the user gives a number of calls, a measurement takes about this long.
constexpr double kTargetMicroseconds = 25'000;
constexpr int kLeastIterations = 3;
constexpr int kMostIterations = 50'000;

// Algorithms take turns for this many rounds, so that a noisy moment hits none of them alone.
constexpr int kRounds = 5;

using Memory = std::unique_ptr<void, decltype(&std::free)>;

Memory allocate(std::uint64_t bytes) {
  constexpr std::size_t kPage = 4096;
  Memory memory(std::aligned_alloc(kPage, (bytes / kPage + 1) * kPage), &std::free);
  if (!memory) {
    throw Failure(fmt::format("cannot allocate {}; lower --maxbytes",
                              format_size(static_cast<double>(bytes))));
  }
  return memory;
}

// Enough calls to fill the caches and the links' buffers.
int short_burst(std::uint64_t bytes) {
  return static_cast<int>(std::clamp<std::uint64_t>((16 << 20) / (bytes + 1), 1, 32));
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

class Runner {
 public:
  Runner(Communicator world, const Sweep& sweep)
      : world_(std::move(world)),
        sweep_(sweep),
        input_(allocate(sweep.sizes.back())),
        output_(allocate(sweep.sizes.back())) {}

  // One row for each algorithm.
  std::vector<Row> measure(const Reference& reference, Reduction reduction, std::size_t count) {
    const Buffer input(input_.get(), count, reduction.type);
    const Buffer output(output_.get(), count, reduction.type);
    std::vector<Row> rows;
    for (const std::string& algorithm : sweep_.algorithms) {
      rows.push_back({count, reduction.type, reduction.op, algorithm});
    }
    // Filling the output too keeps its page faults out of the timing.
    reference.fill(input, 0);
    reference.fill_steady(output);
    time_all(rows, &Row::in_place, {output, output, reduction.op});
    time_all(rows, &Row::out_of_place, {input, output, reduction.op});
    if (sweep_.checks == 0) return rows;
    for (Row& row : rows) {
      row.out_of_place.wrong = check(reference, row, input, output);
      row.in_place.wrong = check(reference, row, output, output);
    }
    return rows;
  }

 private:
  template <typename T>
  T across_ranks(T value, Op op) {
    world_.all_reduce(std::span(&value, 1), op);
    return value;
  }

  // The mean over ranks of the microseconds that one of `calls` calls takes.
  double time_calls(const Call& call, int calls, CallReport& report) {
    across_ranks(0, Op::sum);  // All ranks start together.
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) report = sweep_.collective.call(world_, call);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return across_ranks(time.count() / calls, Op::average);
  }

  // Warms up, and returns how many calls to time.
  int prepare(const Call& call, std::uint64_t bytes) {
    CallReport report;
    const int warmups = sweep_.warmups.value_or(short_burst(bytes));
    for (int i = 0; i < warmups; ++i) sweep_.collective.call(world_, call);
    if (sweep_.iterations) return *sweep_.iterations;
    const double fitting = kTargetMicroseconds / time_calls(call, short_burst(bytes), report);
    return static_cast<int>(std::clamp<double>(fitting, kLeastIterations, kMostIterations));
  }

  void time_all(std::vector<Row>& rows, Measurement Row::*placement, Call call) {
    const std::uint64_t bytes = rows.front().bytes();
    for (Row& row : rows) {
      call.options.algorithm = row.requested_algorithm;
      (row.*placement).iterations = prepare(call, bytes);
    }
    std::vector<std::vector<double>> times(rows.size());
    std::vector<CallReport> reports(rows.size());
    for (int round = 0; round < kRounds; ++round) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        // A round shorter than a burst would mostly measure how unevenly the ranks start.
        const int iterations = (rows[i].*placement).iterations;
        const int rounds = std::clamp(iterations / short_burst(bytes), 1, kRounds);
        if (round >= rounds) continue;
        call.options.algorithm = rows[i].requested_algorithm;
        times[i].push_back(time_calls(call, (iterations + round) / rounds, reports[i]));
      }
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      record(rows[i].*placement, bytes, median(times[i]), reports[i]);
    }
  }

  void record(Measurement& into, std::uint64_t bytes, double time_us, const CallReport& report) {
    into.time_us = time_us;
    into.algbw_gbs = time_us > 0 ? static_cast<double>(bytes) / time_us / 1e3 : 0;
    into.busbw_gbs = into.algbw_gbs * sweep_.collective.bus_factor(world_.size());
    into.algorithm = report.algorithm;
    into.transport = report.transport;
    into.sent_bytes = across_ranks(report.sent_bytes, Op::max);
    into.bound_bytes = report.bound_bytes;
  }

  std::uint64_t check(const Reference& reference, const Row& row, Buffer input, Buffer output) {
    const bool separate = input.data != output.data;
    std::uint64_t wrong = 0;
    for (int i = 0; i < sweep_.checks; ++i) {
      ++seed_;
      reference.fill(input, seed_);
      if (separate) reference.poison(output, seed_);
      sweep_.collective.call(world_, {input, output, row.op, {row.requested_algorithm}});
      wrong += reference.count_wrong(output, seed_);
      if (separate) wrong += reference.count_changed(input, seed_);
    }
    // The total comes through the library under test, so a rank never trusts it below its own.
    return std::max(wrong, across_ranks(wrong, Op::sum));
  }

  Communicator world_;
  const Sweep& sweep_;
  Memory input_;
  Memory output_;
  std::uint64_t seed_ = 0;
};

}  // namespace

std::optional<std::uint64_t> SweepResult::wrong() const {
  std::optional<std::uint64_t> total;
  for (const Row& row : rows) {
    for (const auto& count : {row.out_of_place.wrong, row.in_place.wrong}) {
      if (count) total = total.value_or(0) + *count;
    }
  }
  return total;
}

double SweepResult::average_busbw_gbs() const {
  double total = 0;
  for (const Row& row : rows) total += row.out_of_place.busbw_gbs + row.in_place.busbw_gbs;
  return total / static_cast<double>(2 * rows.size());
}

SweepResult run_sweep(const Communicator& world, const Sweep& sweep,
                      const std::function<void(const Row&)>& on_row) {
  SweepResult result{sweep.collective.name, world.size()};
  Runner runner(world, sweep);
  for (const Reduction reduction : sweep.reductions) {
    const Reference reference(reduction.type, reduction.op, world.rank(), world.size());
    std::vector<std::size_t> counts = sweep.sizes;
    for (std::size_t& count : counts) count /= size_of(reduction.type);
    counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
    for (const std::size_t count : counts) {
      for (Row& row : runner.measure(reference, reduction, count)) {
        on_row(row);
        result.rows.push_back(std::move(row));
      }
    }
  }
  return result;
}

}  // namespace ringfold::cli
