#include "train/workload.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <map>

#include "failure.hpp"
#include "parse.hpp"
#include "train/mlp.hpp"

namespace ringfold::cli {
namespace {

// A rank holds about four numbers a parameter: itself, its gradient and two moments.
void check_memory(const Workload& work, const Job& job) {
  const std::vector<std::size_t> widths = layer_widths(work.data, work.recipe.hidden);
  const double needed =
      4.0 * sizeof(float) * static_cast<double>(count_parameters(widths)) * job.local_ranks();
  const auto limit = static_cast<double>(memory_limit());
  if (needed <= limit) return;
  throw usage_error(fmt::format(
      "{} parameters on {} need about {} of memory, but this machine has {}; lower --hidden",
      count_parameters(widths), count_of(job.local_ranks(), "rank"), format_size(needed),
      format_size(limit)));
}

void require_same_data(const Dataset& data, Communicator world) {
  std::vector<std::uint64_t> all(world.size());
  world.all_gather(std::span(&data.fingerprint, 1), all);
  for (int rank = 1; rank < world.size(); ++rank) {
    if (all[rank] != all[0]) throw Failure(fmt::format("rank {} has other data than rank 0", rank));
  }
}

}  // namespace

Workload::Workload(const Arguments& arguments, const Job& job)
    : recipe(parse_recipe(arguments)),
      blas(arguments.text("--blas")),
      data(load_dataset(arguments.text("--data"), memory_limit() / 2)),
      cores(allowed_cores()) {
  check_memory(*this, job);
  if (blas.takes_turns() && arguments.integer("--nthreads", 1, kMaxLocalRanks) > 1 &&
      is_first_rank()) {
    complain(
        "warning: threads must take turns in a serial OpenBLAS; for speed, leave out --nthreads or "
        "install libopenblas0-pthread");
  }
}

int Workload::run(Job& job, const std::function<void(const Context&)>& rank_main) const {
  const std::optional<bool> modes[] = {std::nullopt};
  return job.run(modes, [&](Job::Rank& rank) {
    const Context& context = rank.contexts.front();
    require_same_data(data, context.world());
    rank_main(context);
  });
}

int Workload::first_crowded_size(Communicator& group) const {
  constexpr std::size_t kMostCpus = 4096;
  struct Seat {
    char host[256];
    // Each by its first hardware thread. Empty if they are unknown.
    std::bitset<kMostCpus> cores;
  } own{};
  ::gethostname(own.host, sizeof own.host - 1);
  for (const Cpus& core : cores) own.cores.set(core.front() % kMostCpus);
  std::vector<Seat> seats(group.size());
  group.all_gather(std::span(&own, 1), seats);

  std::map<std::string, std::pair<std::size_t, std::bitset<kMostCpus>>> hosts;
  for (int rank = 0; rank < group.size(); ++rank) {
    auto& [ranks, usable] = hosts[seats[rank].host];
    usable |= seats[rank].cores;
    if (++ranks > usable.count() && usable.any()) return rank + 1;
  }
  return group.size() + 1;
}

std::string Workload::describe() const {
  const std::vector<std::size_t> widths = layer_widths(data, recipe.hidden);
  std::vector<std::string> names(widths.size());
  std::ranges::transform(widths, names.begin(),
                         [](std::size_t width) { return std::to_string(width); });
  return fmt::format(
      "# Data: {}, {} training and {} test examples\n# Model: MLP {}, {} parameters, on {}\n",
      data.name, data.train.size(), data.test.size(), join(names, "-"), count_parameters(widths),
      blas.name());
}

std::string count_of(std::uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

}  // namespace ringfold::cli
