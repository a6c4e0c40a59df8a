#include "algorithms/placed_plan.hpp"

#include <algorithm>
#include <vector>

namespace ringfold::detail {
namespace {

void rename_peers(std::vector<Operand>& operands, std::span<const int> ring) {
  for (Operand& operand : operands) {
    if (operand.place == Place::peer) operand.index = ring[operand.index];
  }
}

}  // namespace

Plan make_placed_plan(const Algorithm& algorithm, Collective collective, const Seat& seat) {
  const Method& method = *algorithm.method_for(collective);
  const int size = static_cast<int>(seat.hosts.size());
  if (seat.ring.empty() || algorithm.direct || has_block_per_rank(collective)) {
    return make_plan(method, RankView(seat.rank, size, seat.root, seat.hosts, seat.ring));
  }

  const auto place_of = [&](int rank) {
    return static_cast<int>(std::ranges::find(seat.ring, rank) - seat.ring.begin());
  };
  std::vector<int> hosts(size);
  std::ranges::transform(seat.ring, hosts.begin(), [&](int rank) { return seat.hosts[rank]; });
  Plan plan = make_plan(method, RankView(place_of(seat.rank), size, place_of(seat.root), hosts));
  for (Lane& lane : plan.lanes) {
    for (Step& step : lane.steps) {
      rename_peers(step.sources, seat.ring);
      rename_peers(step.destinations, seat.ring);
    }
  }
  return plan;
}

}  // namespace ringfold::detail
