#include <fmt/core.h>

#include <cstdlib>

#include "bench/options.hpp"
#include "bench/report.hpp"
#include "command.hpp"
#include "failure.hpp"
#include "job.hpp"
#include "json.hpp"
#include "machine.hpp"
#include "output_file.hpp"
#include "parse.hpp"

namespace ringfold::cli {
namespace {

void check_memory(const Sweep& sweep, int local_ranks) {
  const auto largest = static_cast<double>(sweep.sizes.back());
  const int buffers = 2 * static_cast<int>(sweep.modes.size());
  const double needed = buffers * largest * local_ranks;
  const auto limit = static_cast<double>(memory_limit());
  if (needed <= limit) return;
  throw usage_error(fmt::format(
      "{} buffers of {}, {} a rank, need {} of memory, but this machine has {}; lower --maxbytes",
      buffers * local_ranks, format_size(largest), buffers, format_size(needed),
      format_size(limit)));
}

int run(const Arguments& arguments) {
  Job job(arguments);
  const Sweep parsed = parse_sweep(arguments);
  check_memory(parsed, job.local_ranks());
  if (arguments.text("--plot") && parsed.collective.flow == Flow::none) {
    throw usage_error("--plot draws against size, which a barrier does not have; use --json");
  }
  const auto json = job.output_file(arguments, "--json");
  const auto svg = job.output_file(arguments, "--plot");
  arguments.require_different_files({"--json", "--plot"});

  // Threads that share a GPU need a hardware queue each. CUDA reads this at its first call.
  if (parsed.on_gpu && arguments.has("--nthreads")) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);

  return job.run(parsed.modes, [&](Job::Rank& rank) {
    Communicator world = rank.contexts.front().world();
    Sweep sweep = parsed;
    sweep.roots = parse_roots(arguments, sweep.collective, world.size());
    const auto rig = std::make_shared<Rig>();
    rank.resources = rig;
    rig->set_up(rank.contexts, sweep);

    const bool reports = world.rank() == 0;
    const SweepObserver printer{[&](std::string_view transport) {
                                  print(table_header(sweep, *rig, world.size(), transport));
                                },
                                [&](const Row& row) { print(table_row(sweep, *rig, row)); }};
    const SweepResult result =
        run_sweep(rank.contexts, *rig, sweep, reports ? printer : SweepObserver{});
    if (reports) {
      print(table_footer(result));
      if (json) json->write(to_json(result));
      if (svg) svg->write(plot(result));
    }
    // A rank that failed now would have its launcher end rank 0 while that is still writing.
    world.barrier();
    if (result.wrong() > 0U) throw Failure(fmt::format("{} wrong elements", *result.wrong()));
    if (result.nccl_wrong() > 0U) {
      throw Failure(
          fmt::format("{} wrong elements from {}", *result.nccl_wrong(), rig->gpus->nccl_name));
    }
  });
}

}  // namespace

Command bench_command() {
  std::vector<Flag> flags = Job::flags_and(sweep_flags());
  flags.push_back({"--json", "FILE", "Write the results as JSON"});
  flags.push_back({"--plot", "FILE.svg", "Plot bus bandwidth and time against size"});
  return {
      .name = "bench",
      .summary = "Time and check a collective over a range of sizes",
      .example = "ringfold bench all_reduce --ranks 4 -b 1K -e 64M -f 4 --algorithm ring,tree",
      .other_statuses = "3 if --device cuda finds no GPU.",
      .operand = {Operand::Kind::word, "COLLECTIVE", join(collective_names(), ", ")},
      .flags = std::move(flags),
      .run = run,
  };
}

}  // namespace ringfold::cli
