#include "engine/selector.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"
#include "engine/settings.hpp"
#include "reduce/float_mode.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {
namespace {

// Only their ratios matter: they place the sizes at which one algorithm gives way to the next.
constexpr Costs kMappedCosts{
    .latency = 200e-9, .per_message = 30e-9, .per_sent_byte = 30e-12, .per_reduced_byte = 15e-12};
constexpr Costs kLoopbackCosts{
    .latency = 3e-6, .per_message = 3e-6, .per_sent_byte = 200e-12, .per_reduced_byte = 15e-12};
constexpr Costs kNetworkCosts{
    .latency = 25e-6, .per_message = 3e-6, .per_sent_byte = 800e-12, .per_reduced_byte = 15e-12};

// Where ranks take turns on a processor, each message on a chain waits for a turn.
constexpr double kTurnSeconds = 3e-6;

Costs costs_of(const Layout& layout) {
  Costs costs = layout.mapped ? kMappedCosts : layout.hosts == 1 ? kLoopbackCosts : kNetworkCosts;
  if (layout.crowding > 1) costs.latency += kTurnSeconds;
  return costs;
}

}  // namespace

Selector::Selector(const Layout& layout, const Settings& settings)
    : layout_(layout),
      reproducible_(settings.reproducible),
      forced_(look_up(settings.algorithm, true)) {
  for (auto& by_size : choices_) by_size.fill(kUnforced);
}

std::uint8_t Selector::look_up(std::string_view name, bool from_settings) const {
  const ErrorCode code = from_settings ? ErrorCode::invalid_setting : ErrorCode::invalid_argument;
  const auto all = algorithms();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (name != all[i]->name && !same_name(name, all[i]->name)) continue;
    if (reproducible_ && !all[i]->direct) {
      fail(code,
           "the {} algorithm cannot keep the order of additions of reproducible mode; use auto",
           all[i]->name);
    }
    return static_cast<std::uint8_t>(i);
  }
  if (same_name(name, kAuto)) return kUnforced;
  fail(code, "there is no algorithm \"{}\": use {}", name, list_of(algorithm_names()));
}

std::uint8_t Selector::cheapest(int size_class, bool narrow) const {
  const DefaultFloatMode float_mode;
  const bool rounds_once = reproducible_ || (narrow && layout_.hosts == 1);
  // Between hosts, all-to-all traffic would cross each host's link once for every local rank.
  const bool may_be_direct = rounds_once || layout_.hosts == 1 || layout_.ranks == 2;
  const Costs costs = costs_of(layout_);
  const double bytes = std::ldexp(0.5, size_class);
  const auto all = algorithms();
  std::uint8_t best = 0;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i]->direct ? !may_be_direct : rounds_once) continue;
    const double seconds = costs.of(all[i]->work(layout_.ranks, bytes));
    if (seconds < least) {
      least = seconds;
      best = static_cast<std::uint8_t>(i);
    }
  }
  return best;
}

std::size_t Selector::slice_bytes(const Algorithm& algorithm) const {
  // Slots that stay in a core's own cache are the fastest; a socket wants few, large writes.
  const std::size_t largest = layout_.mapped ? std::size_t{64} << 10 : transport::kMaxMessageBytes;
  // Keeps the memory in flight from growing with the number of peers.
  constexpr std::size_t kAllPeersBytes = std::size_t{1} << 20;
  const std::size_t peers = algorithm.direct ? std::max(layout_.ranks - 1, 1) : 1;
  return std::clamp(std::bit_floor(kAllPeersBytes / peers), std::size_t{4} << 10, largest);
}

}  // namespace ringfold::detail
