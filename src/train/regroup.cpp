#include "regroup.hpp"

#include <algorithm>

#include "errors.hpp"

namespace ringfold::train::detail {
namespace {

// All of a rank's state but its tensors.
struct Outline {
  Standing standing;
  std::uint64_t updates = 0;
  float loss_scale = 1;
  std::uint64_t clean_updates = 0;
  Position position;
};

// Into memory that nothing uses yet, since the group may fail halfway.
void copy_optimizer(Replica& old, Replica& next, int leader) {
  using State = Updater::State;
  for (std::size_t parameter = 0; parameter < old.layout.parameters(); ++parameter) {
    for (const auto part : {&State::momentum, &State::variance, &State::master}) {
      const std::vector<float>& from = old.updater.state(parameter).*part;
      if (from.empty()) continue;
      next.team.group.broadcast(from, next.updater.state(parameter).*part, leader);
    }
  }
}

}  // namespace

std::optional<StepReport> hand_over(Replica& old, Replica& next, Sampler* sampler) {
  Team& team = next.team;
  team.require_alike(
      {{"the sampler", sampler ? fmt::format("{:016x}", sampler->fingerprint()) : "none"}});
  Outline own{old.standing, old.updates, old.scaler.scale, old.scaler.clean_updates};
  if (sampler != nullptr) own.position = sampler->position();
  if (old.sharded()) own.standing.whole = false;
  std::vector<Outline> all(team.size);
  team.group.all_gather(std::span(&own, 1), all);
  const auto leader = std::ranges::max_element(all, {}, [](const Outline& one) {
    return std::pair(one.standing.whole, one.standing.changes);
  });

  if (!leader->standing.whole) {
    next.meter.take_over(old.meter);
    next.standing = {.changes = leader->standing.changes, .whole = false};
    return std::nullopt;
  }

  std::optional<Snapshot> tensors;
  std::optional<Sampler> moved;
  team.on_each([&] {
    tensors.emplace(tensors_of(old.model));
    if (sampler != nullptr) moved.emplace(*sampler).seek(leader->position);
  });
  const int root = static_cast<int>(leader - all.begin());
  team.group.broadcast(tensors->bytes(), root);
  copy_optimizer(old, next, root);

  // Nothing has changed so far, and from here on nothing can fail.
  tensors->restore();
  if (moved) *sampler = std::move(*moved);
  next.meter.take_over(old.meter);
  next.standing = leader->standing;
  next.updates = leader->updates;
  next.scaler.scale = leader->loss_scale;
  next.scaler.clean_updates = leader->clean_updates;

  const bool level = own.standing.changes == leader->standing.changes;
  std::optional<StepReport> missed = level ? std::nullopt : leader->standing.last_step;
  // The leader could not have finished its step unless this rank had compressed all its buckets.
  if (own.standing.whole && (level || missed)) {
    next.exchange.compressor().take_over(old.exchange.compressor(),
                                         missed && missed->outcome == Outcome::updated);
  }
  if (missed) {
    missed->overlapped_buckets = 0;
    missed->exposed_seconds = 0;
  }
  return missed;
}

}  // namespace ringfold::train::detail
