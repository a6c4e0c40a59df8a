// The second check: what the ranks' loaders give, taken together.

#include <map>
#include <numeric>

#include "checks.hpp"
#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

using Indices = std::vector<std::uint64_t>;

constexpr std::uint64_t kEpochs = 2;
// Fewer may well be shuffled into the same order twice.
constexpr std::size_t kEnoughToShuffle = 10;

Indices own_examples(const Subject& subject, std::uint64_t epoch) {
  if (subject.options.loader) return subject.options.loader(epoch);
  Sampler sampler(subject.options.sampler);
  sampler.seek({.epoch = epoch});
  Indices own;
  while (sampler.position().epoch == epoch) {
    const Batch batch = sampler.next();
    const auto share = batch.share(subject.team.rank, subject.team.size);
    own.insert(own.end(), share.begin(), share.end());
  }
  return own;
}

// On rank 0: all ranks' examples, side by side.
struct Epoch {
  Indices examples;
  std::vector<std::size_t> counts;
};

Epoch gather_epoch(const Subject& subject, std::uint64_t number) {
  Team& team = subject.team;
  Indices own;
  team.on_each([&] { own = own_examples(subject, number); });
  const std::size_t count = own.size();
  Epoch epoch{.counts = std::vector<std::size_t>(team.size)};
  team.group.all_gather(std::span(&count, 1), epoch.counts);
  team.on_root([&] {
    epoch.examples.resize(
        std::accumulate(epoch.counts.begin(), epoch.counts.end(), std::size_t{0}));
  });
  team.group.gather_v(own, epoch.examples, epoch.counts, 0);
  return epoch;
}

struct Census {
  std::uint64_t unknown = 0;
  std::uint64_t repeated = 0;
  std::uint64_t missing = 0;
  // Examples whose group began on another rank.
  std::uint64_t parted = 0;
  // Groups, or without any, examples.
  std::size_t units = 0;
};

Census take_census(const Epoch& epoch, const SamplerOptions& options) {
  Census census{.missing = options.examples};
  std::vector<bool> seen(options.examples);
  std::map<std::uint64_t, std::size_t> rank_of_group;
  const std::uint64_t* next = epoch.examples.data();
  for (std::size_t rank = 0; rank < epoch.counts.size(); next += epoch.counts[rank++]) {
    for (const std::uint64_t example : std::span(next, epoch.counts[rank])) {
      if (example >= options.examples) {
        ++census.unknown;
      } else if (seen[example]) {
        ++census.repeated;
      } else {
        seen[example] = true;
        --census.missing;
        if (options.groups.empty()) continue;
        if (rank_of_group.emplace(options.groups[example], rank).first->second != rank) {
          ++census.parted;
        }
      }
    }
  }
  census.units = options.groups.empty() ? options.examples : rank_of_group.size();
  return census;
}

// Empty if nothing is wrong.
std::string fault_in(const Census& census, const SamplerOptions& options) {
  const std::uint64_t rest = options.examples % options.batch;
  const bool pads = options.remainder == Remainder::pad && rest != 0;
  const bool repeats = census.repeated > (pads ? options.batch - rest : 0);
  const bool omits = census.missing > (options.remainder == Remainder::drop ? rest : 0);
  if (census.unknown > 0) {
    return fmt::format("has {} examples beyond the {} that exist", census.unknown,
                       options.examples);
  }
  if (repeats && omits) {
    return fmt::format("repeats {} examples and leaves out {}: do the ranks shuffle differently?",
                       census.repeated, census.missing);
  }
  if (repeats) {
    return fmt::format(
        "repeats {} of {} examples: are the ranks' shares padded, or not shared out?",
        census.repeated, options.examples);
  }
  if (omits) {
    return fmt::format("leaves out {} of {} examples: is a remainder dropped?", census.missing,
                       options.examples);
  }
  if (census.parted > 0) return fmt::format("parts {} examples from their groups", census.parted);
  return {};
}

CheckResult judge(const std::vector<Epoch>& epochs, const SamplerOptions& options) {
  Census census;
  std::string fault;
  for (std::size_t number = 0; number < epochs.size() && fault.empty(); ++number) {
    census = take_census(epochs[number], options);
    fault = fault_in(census, options);
    if (!fault.empty()) fault = fmt::format("epoch {} {}", number, fault);
  }
  const bool should_reshuffle = options.shuffle && census.units >= kEnoughToShuffle;
  if (fault.empty() && should_reshuffle && epochs[0].examples == epochs[1].examples) {
    fault = "epochs 0 and 1 have the same order: is the loader told the epoch?";
  }
  const std::string fine =
      fmt::format("each epoch has each example once{}{}",
                  census.repeated + census.missing > 0 ? ", but for the remainder" : "",
                  should_reshuffle ? ", in a new order" : "");
  return {.passed = fault.empty(),
          .detail = fault.empty() ? fine : fault,
          .figures = {{"examples", static_cast<double>(options.examples)},
                      {"repeated_examples", static_cast<double>(census.repeated)},
                      {"missing_examples", static_cast<double>(census.missing)}}};
}

}  // namespace

CheckResult check_sampler(const Subject& subject) {
  std::vector<Epoch> epochs(kEpochs);
  for (std::uint64_t number = 0; number < kEpochs; ++number) {
    epochs[number] = gather_epoch(subject, number);
  }
  CheckResult result;
  subject.team.on_root([&] { result = judge(epochs, subject.options.sampler); });
  return result;
}

}  // namespace ringfold::train::detail
