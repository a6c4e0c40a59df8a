#include "bench/sweep.hpp"

#include <algorithm>
#include <chrono>

#include "bench/workspace.hpp"
#include "ringfold/error.hpp"

namespace ringfold::cli {
namespace {

// Unless the user gives a number of calls, a measurement takes about this long.
constexpr double kTargetMicroseconds = 25'000;
constexpr int kLeastIterations = 3;
constexpr int kMostIterations = 50'000;

// Contenders take turns for this many rounds, so that a noisy moment hits none of them alone.
constexpr int kRounds = 5;

// Enough calls to fill the caches and the links' buffers.
int short_burst(std::uint64_t bytes) {
  return static_cast<int>(std::clamp<std::uint64_t>((16 << 20) / (bytes + 1), 1, 32));
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// One algorithm in one mode.
struct Contender {
  std::string algorithm;
  std::size_t mode = 0;
};

class Runner {
 public:
  Runner(std::span<const Context> contexts, const Sweep& sweep)
      : world_(contexts.front().world()), sweep_(sweep) {
    for (const Context& context : contexts) {
      workspaces_.emplace_back(context, sweep.sizes.back(), sweep.from_allocator);
    }
    for (const std::string& algorithm : sweep.algorithms) {
      for (std::size_t mode = 0; mode < contexts.size(); ++mode) admit({algorithm, mode});
    }
  }

  std::string_view transport() const { return transport_; }

  // One row for each contender.
  std::vector<Row> measure(const Reference& reference, Payload payload, std::size_t count,
                           int root) {
    const Collective& collective = sweep_.collective;
    const std::size_t total = count * (collective.has_shares() ? world_.size() : 1);
    const std::uint64_t bytes = total * size_of(payload.type);
    Reduction op = payload.op.value_or(Op::sum);
    if (op.op == Op::premultiplied_sum) op.factor = Reference::factor(world_.rank());
    const Problem problem{
        collective,   reference, layout_of(collective, total, root, world_.rank(), world_.size()),
        payload.type, op,        root};

    for (Workspace& workspace : workspaces_) workspace.fill_for_timing(problem, total);
    std::vector<Measurement> in_place;
    if (collective.has_in_place()) in_place = time_all(problem, true, bytes);
    const std::vector<Measurement> out_of_place = time_all(problem, false, bytes);

    std::vector<Row> rows;
    for (std::size_t i = 0; i < contenders_.size(); ++i) {
      const Contender& contender = contenders_[i];
      Row row{
          bytes,          count, payload, root, contender.algorithm, sweep_.modes[contender.mode],
          out_of_place[i]};
      row.out_of_place.wrong = check(problem, false, contender);
      if (!in_place.empty())
        row.in_place.emplace(in_place[i]).wrong = check(problem, true, contender);
      rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  struct Timing {
    Communicator& group;
    Call call;
    int iterations = 0;
    std::vector<double> times;
    CallReport report;
  };

  // An empty call has the library judge the algorithm.
  void admit(const Contender& contender) {
    const std::vector<std::size_t> counts(world_.size());
    try {
      transport_ = sweep_.collective
                       .call(workspaces_[contender.mode].world(),
                             {.counts = counts, .options = {contender.algorithm}})
                       .transport;
      contenders_.push_back(contender);
    } catch (const Error& error) {
      if (!sweep_.skips_refused || error.code() != ErrorCode::invalid_argument) throw;
    }
  }

  template <typename T>
  T across_ranks(T value, Op op) {
    world_.all_reduce(std::span(&value, 1), op);
    return value;
  }

  // The mean over ranks of the microseconds that one of `calls` calls takes.
  double time_calls(Timing& timing, int calls) {
    timing.group.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i)
      timing.report = sweep_.collective.call(timing.group, timing.call);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    return across_ranks(time.count() / calls, Op::average);
  }

  // Warms up, and returns how many calls to time.
  int prepare(Timing& timing, std::uint64_t bytes) {
    const int warmups = sweep_.warmups.value_or(short_burst(bytes));
    for (int i = 0; i < warmups; ++i) sweep_.collective.call(timing.group, timing.call);
    if (sweep_.iterations) return *sweep_.iterations;
    const double fitting = kTargetMicroseconds / time_calls(timing, short_burst(bytes));
    return static_cast<int>(std::clamp<double>(fitting, kLeastIterations, kMostIterations));
  }

  std::vector<Measurement> time_all(const Problem& problem, bool in_place, std::uint64_t bytes) {
    std::vector<Timing> timings;
    for (const Contender& contender : contenders_) {
      Workspace& workspace = workspaces_[contender.mode];
      timings.push_back(
          {workspace.world(), workspace.call(problem, in_place, contender.algorithm)});
      timings.back().iterations = prepare(timings.back(), bytes);
    }
    for (int round = 0; round < kRounds; ++round) {
      for (Timing& timing : timings) {
        // A round shorter than a burst would mostly measure how unevenly the ranks start.
        const int rounds = std::clamp(timing.iterations / short_burst(bytes), 1, kRounds);
        if (round >= rounds) continue;
        timing.times.push_back(time_calls(timing, (timing.iterations + round) / rounds));
      }
    }
    std::vector<Measurement> all(timings.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = summarize(timings[i], bytes);
      // The default mode refuses no algorithm that the other accepts, so it comes just before.
      if (contenders_[i].mode > 0) all[i].time_ratio = all[i].time_us / all[i - 1].time_us;
    }
    return all;
  }

  Measurement summarize(const Timing& timing, std::uint64_t bytes) {
    const double time_us = median(timing.times);
    const double algbw_gbs = time_us > 0 ? static_cast<double>(bytes) / time_us / 1e3 : 0;
    return {.time_us = time_us,
            .algbw_gbs = algbw_gbs,
            .busbw_gbs = algbw_gbs * sweep_.collective.bus_factor(world_.size()),
            .algorithm = std::string(timing.report.algorithm),
            .transport = std::string(timing.report.transport),
            .sent_bytes = across_ranks(timing.report.sent_bytes, Op::max),
            .bound_bytes = across_ranks(timing.report.bound_bytes, Op::max),
            .iterations = timing.iterations};
  }

  std::optional<std::uint64_t> check(const Problem& problem, bool in_place,
                                     const Contender& contender) {
    if (sweep_.checks == 0) return std::nullopt;
    std::uint64_t wrong = 0;
    for (int i = 0; i < sweep_.checks; ++i) {
      wrong += workspaces_[contender.mode].check(problem, in_place, contender.algorithm, ++seed_);
    }
    // The total comes through the library under test, so a rank never trusts it below its own.
    return std::max(wrong, across_ranks(wrong, Op::sum));
  }

  Communicator world_;
  const Sweep& sweep_;
  std::vector<Workspace> workspaces_;
  std::vector<Contender> contenders_;
  std::string_view transport_;
  std::uint64_t seed_ = 0;
};

// What the count column shows for each size, without repeats.
std::vector<std::size_t> counts_for(const Sweep& sweep, DataType type, int ranks) {
  std::vector<std::size_t> counts = sweep.sizes;
  for (std::size_t& count : counts)
    count /= size_of(type) * (sweep.collective.has_shares() ? ranks : 1);
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

}  // namespace

std::optional<std::uint64_t> SweepResult::wrong() const {
  if (!rows.front().out_of_place.wrong) return std::nullopt;
  std::uint64_t total = 0;
  for (const Row& row : rows) {
    total += *row.out_of_place.wrong + (row.in_place ? *row.in_place->wrong : 0);
  }
  return total;
}

double SweepResult::average_busbw_gbs() const {
  double total = 0;
  for (const Row& row : rows) total += row.out_of_place.busbw_gbs + row.headline().busbw_gbs;
  return total / static_cast<double>(2 * rows.size());
}

SweepResult run_sweep(std::span<const Context> contexts, const Sweep& sweep,
                      const SweepObserver& observer) {
  const Communicator world = contexts.front().world();
  SweepResult result{std::string(sweep.collective.name), world.size(), sweep.from_allocator};
  Runner runner(contexts, sweep);
  if (observer.on_start) observer.on_start(runner.transport());
  for (const Payload payload : sweep.payloads) {
    const Reference reference =
        payload.op ? Reference(payload.type, *payload.op, world.rank(), world.size())
                   : Reference(payload.type);
    for (const int root : sweep.roots) {
      for (const std::size_t count : counts_for(sweep, payload.type, world.size())) {
        for (Row& row : runner.measure(reference, payload, count, root)) {
          if (observer.on_row) observer.on_row(row);
          result.rows.push_back(std::move(row));
        }
      }
    }
  }
  return result;
}

}  // namespace ringfold::cli
