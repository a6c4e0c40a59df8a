#include "bench/sweep.hpp"

#include <algorithm>

#include "bench/workspace.hpp"
#include "ringfold/error.hpp"

namespace ringfold::cli {
namespace {

// Unless the user gives a number of calls, a measurement takes about this long.
constexpr double kTargetMicroseconds = 25'000;
constexpr int kLeastIterations = 3;
constexpr int kMostIterations = 50'000;
// Building a larger graph would take much longer than replaying it.
constexpr int kMostCaptured = 1000;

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

// One algorithm in one mode; or NCCL, on the first mode's buffers.
struct Contender {
  std::string algorithm;
  std::size_t mode = 0;
  Nccl* nccl = nullptr;
};

class Runner {
 public:
  Runner(std::span<const Context> contexts, const Rig& rig, const Sweep& sweep)
      : world_(contexts.front().world()),
        device_(*rig.device),
        sweep_(sweep),
        replays_(sweep.graph_replays.value_or(1)),
        rival_{.nccl = rig.nccl.get()} {
    for (const Context& context : contexts)
      workspaces_.emplace_back(context, device_, sweep.sizes.back());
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
    Reduction op = payload.op.value_or(Op::sum);
    if (op.op == Op::premultiplied_sum) op.factor = Reference::factor(world_.rank());
    const Layout layout = layout_of(collective, total, root, world_.rank(), world_.size());
    const Problem problem{collective, reference, layout, payload.type, op, root, total};

    // Checks come last, as they leave data that is not fit for timing.
    for (Workspace& workspace : workspaces_) workspace.fill_for_timing(problem);
    std::vector<Timing> in_place;
    if (collective.has_in_place()) in_place = time_all(problem, true);
    std::vector<Timing> out_of_place = time_all(problem, false);
    for (Timing& timing : out_of_place) timing.wrong = check(problem, false, timing);
    for (Timing& timing : in_place) timing.wrong = check(problem, true, timing);

    std::vector<Row> rows;
    for (std::size_t i = 0; i < contenders_.size(); ++i) {
      const Contender& contender = contenders_[i];
      const std::string& requested =
          contender.algorithm.empty() ? sweep_.default_algorithm : contender.algorithm;
      Row& row = rows.emplace_back(
          Row{problem.bytes(), count, payload, root, requested, sweep_.modes[contender.mode]});
      row.out_of_place = summarize(out_of_place, i, row.bytes);
      if (!in_place.empty()) row.in_place = summarize(in_place, i, row.bytes);
    }
    return rows;
  }

 private:
  struct Timing {
    const Contender& contender;
    Call call;
    int iterations = 0;
    std::vector<double> times;
    CallReport report;
    std::uint64_t sent_bytes = 0;
    std::optional<std::uint64_t> wrong;
  };

  // An empty call has the library judge the algorithm.
  void admit(const Contender& contender) {
    const std::vector<std::size_t> counts(world_.size());
    Timing timing{contender,
                  {.counts = counts,
                   .options = {.algorithm = contender.algorithm, .stream = device_.stream()}}};
    try {
      run(timing, 1);
      transport_ = timing.report.transport;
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

  // Makes `calls` calls, `times` times. Returns the microseconds that one took on this rank.
  double run(Timing& timing, int calls, int times = 1) {
    const Collective& collective = sweep_.collective;
    Communicator& group = workspaces_[timing.contender.mode].world();
    Nccl* const nccl = timing.contender.nccl;
    const auto make_calls = [&] {
      for (int i = 0; i < calls; ++i) {
        if (nccl != nullptr) {
          nccl->call(collective, timing.call);
        } else {
          timing.report = collective.call(group, timing.call);
        }
      }
    };
    const std::uint64_t sent_before = group.statistics().sent_bytes;
    const double time = device_.run(group, make_calls, times);
    if (nccl != nullptr) nccl->check();
    timing.sent_bytes = (group.statistics().sent_bytes - sent_before) / calls / times;
    return time / calls / times;
  }

  // The mean over ranks of the microseconds that one of `calls` calls takes.
  double time_calls(Timing& timing, int calls) {
    return across_ranks(run(timing, calls, replays_), Op::average);
  }

  // Warms up, and returns how many calls to time.
  int prepare(Timing& timing, std::uint64_t bytes) {
    const int warmups = sweep_.warmups.value_or(short_burst(bytes));
    if (warmups > 0) run(timing, warmups);
    if (sweep_.iterations) return *sweep_.iterations;
    const double fitting = kTargetMicroseconds / time_calls(timing, short_burst(bytes)) / replays_;
    const int most = sweep_.graph_replays ? kMostCaptured : kMostIterations;
    return static_cast<int>(std::clamp<double>(fitting, kLeastIterations, most));
  }

  // A timing for each contender, and then one for NCCL if it can make the call.
  std::vector<Timing> time_all(const Problem& problem, bool in_place) {
    const auto timing_of = [&](const Contender& contender) {
      return Timing{contender,
                    workspaces_[contender.mode].call(problem, in_place, contender.algorithm)};
    };
    std::vector<Timing> timings;
    timings.reserve(contenders_.size() + 1);
    for (const Contender& contender : contenders_) timings.push_back(timing_of(contender));
    if (rival_.nccl != nullptr &&
        rival_.nccl->matches(problem.collective, timings.front().call, in_place)) {
      timings.push_back(timing_of(rival_));
    }

    for (Timing& timing : timings) timing.iterations = prepare(timing, problem.bytes());
    for (int round = 0; round < kRounds; ++round) {
      for (Timing& timing : timings) {
        // A round shorter than a burst would mostly measure how unevenly the ranks start.
        const int rounds = std::clamp(timing.iterations / short_burst(problem.bytes()), 1, kRounds);
        if (round >= rounds) continue;
        timing.times.push_back(time_calls(timing, (timing.iterations + round) / rounds));
      }
    }
    return timings;
  }

  Measurement summarize(const std::vector<Timing>& timings, std::size_t index,
                        std::uint64_t bytes) {
    const Timing& timing = timings[index];
    const double time_us = median(timing.times);
    const double algbw_gbs = time_us > 0 ? static_cast<double>(bytes) / time_us / 1e3 : 0;
    Measurement measured{.time_us = time_us,
                         .algbw_gbs = algbw_gbs,
                         .busbw_gbs = algbw_gbs * sweep_.collective.bus_factor(world_.size()),
                         .wrong = timing.wrong,
                         .algorithm = std::string(timing.report.algorithm),
                         .transport = std::string(timing.report.transport),
                         .sent_bytes = across_ranks(timing.sent_bytes, Op::max),
                         .bound_bytes = across_ranks(timing.report.bound_bytes, Op::max),
                         .iterations = timing.iterations};
    // The default mode refuses no algorithm that the other accepts, so it comes just before.
    if (timing.contender.mode > 0) measured.time_ratio = time_us / median(timings[index - 1].times);
    if (const Timing& last = timings.back(); last.contender.nccl != nullptr)
      measured.nccl = {median(last.times), time_us / median(last.times), last.wrong};
    return measured;
  }

  std::optional<std::uint64_t> check(const Problem& problem, bool in_place, Timing& timing) {
    if (sweep_.checks == 0) return std::nullopt;
    Workspace& workspace = workspaces_[timing.contender.mode];
    std::uint64_t wrong = 0;
    for (int i = 0; i < sweep_.checks; ++i)
      wrong += workspace.check(problem, in_place, ++seed_, [&] { run(timing, 1); });
    // The total comes through the library under test, so a rank never trusts it below its own.
    return std::max(wrong, across_ranks(wrong, Op::sum));
  }

  Communicator world_;
  Device& device_;
  const Sweep& sweep_;
  const int replays_;
  const Contender rival_;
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

std::optional<std::uint64_t> SweepResult::nccl_wrong() const {
  std::optional<std::uint64_t> total;
  const auto add = [&](const Measurement& measured) {
    if (measured.nccl && measured.nccl->wrong) total = total.value_or(0) + *measured.nccl->wrong;
  };
  for (const Row& row : rows) {
    if (!is_first_of_size(row)) continue;
    add(row.out_of_place);
    if (row.in_place) add(*row.in_place);
  }
  return total;
}

double SweepResult::average_busbw_gbs() const {
  double total = 0;
  for (const Row& row : rows) total += row.out_of_place.busbw_gbs + row.headline().busbw_gbs;
  return total / static_cast<double>(2 * rows.size());
}

SweepResult run_sweep(std::span<const Context> contexts, const Rig& rig, const Sweep& sweep,
                      const SweepObserver& observer) {
  const Communicator world = contexts.front().world();
  SweepResult result{std::string(sweep.collective.name), world.size(), sweep.from_allocator,
                     sweep.graph_replays, rig.gpus};
  Runner runner(contexts, rig, sweep);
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
