#include "engine/executor/selector.hpp"

#include <algorithm>

#include "algorithms/algorithm.hpp"
#include "base/errors.hpp"
#include "engine/settings/settings.hpp"
#include "reduce/float_mode.hpp"

namespace ringfold::detail {
namespace {

// Where ranks take turns on a processor, each message on a chain waits for a turn.
constexpr double kTurnSeconds = 5e-6;

// They share its cache too, which a slice for every peer overflows. A ring has only one peer to
// send to, so it is the faster once a block is worth a turn, and can afford longer slices.
constexpr double kSmallestBlockForRing = 32 << 10;
constexpr std::size_t kCrowdedRingSlice = std::size_t{128} << 10;

// In these, all ranks of a ring move in step.
bool goes_round(Collective collective) {
  return collective == Collective::all_reduce || collective == Collective::reduce_scatter ||
         collective == Collective::all_gather;
}

Machine machine_of(const Layout& layout) {
  Machine machine = typical_machine(layout.placement.hosts, layout.mapped);
  const DefaultFloatMode float_mode;
  if (layout.crowding > 1) machine.local.latency += kTurnSeconds;
  if (layout.shares_caches()) machine.message_bytes /= 2;
  return machine;
}

std::uint8_t index_of(std::string_view name) {
  const auto all = algorithms();
  auto found = std::find_if(all.begin(), all.end(), [&](auto* one) { return name == one->name; });
  if (found == all.end()) {
    found =
        std::find_if(all.begin(), all.end(), [&](auto* one) { return same_name(name, one->name); });
  }
  return found != all.end() ? static_cast<std::uint8_t>(found - all.begin()) : Selector::kUnforced;
}

[[noreturn]] void refuse_order(ErrorCode code, const Algorithm& algorithm) {
  fail(code, "the {} algorithm cannot keep the order of additions of reproducible mode; use auto",
       algorithm.name);
}

}  // namespace

Selector::Selector(const Layout& layout, const Settings& settings)
    : Selector(layout.placement, machine_of(layout), settings) {
  // Two ranks have one peer anyway.
  if (layout.shares_caches() && placement_.ranks > 2) crowded_ring_ = index_of("ring");
}

Selector::Selector(const Placement& placement, const Machine& machine, const Settings& settings)
    : placement_(placement), machine_(machine), reproducible_(settings.reproducible) {
  forced_.fill(kUnforced);
  for (auto& by_rounding : choices_) {
    for (auto& by_size : by_rounding) by_size.fill(kUnforced);
  }
  const std::uint8_t index = index_of(settings.algorithm);
  if (index == kUnforced) return;
  const Algorithm& forced = *algorithms()[index];
  if (reproducible_ && !forced.direct) refuse_order(ErrorCode::invalid_setting, forced);
  for (const Method& method : forced.methods) forced_[static_cast<int>(method.collective)] = index;
}

std::uint8_t Selector::look_up(std::string_view name, Collective collective) const {
  const std::uint8_t index = index_of(name);
  if (index != kUnforced && algorithms()[index]->method_for(collective) != nullptr) {
    const Algorithm& algorithm = *algorithms()[index];
    if (reproducible_ && reduces(collective) && !algorithm.direct) {
      refuse_order(ErrorCode::invalid_argument, algorithm);
    }
    return index;
  }
  if (same_name(name, kAuto)) return kUnforced;
  std::vector<std::string_view> names{kAuto};
  for (const Algorithm* algorithm : algorithms()) {
    if (algorithm->method_for(collective) != nullptr) names.push_back(algorithm->name);
  }
  fail(ErrorCode::invalid_argument, "there is no algorithm \"{}\" for {}: use {}", name,
       to_string(collective), list_of(names));
}

std::uint8_t Selector::choose(Collective collective, std::size_t bytes, DataType type) {
  const bool rounds_once = must_round_once(collective, type, placement_, reproducible_);
  const int size_class = size_class_of(bytes);
  std::uint8_t& choice = choices_[static_cast<int>(collective)][rounds_once ? 1 : 0][size_class];
  if (choice == kUnforced) [[unlikely]] {
    const DefaultFloatMode float_mode;
    const double typical = bytes_of_class(size_class);
    const bool suits_ring = crowded_ring_ != kUnforced && goes_round(collective) && !rounds_once &&
                            typical >= kSmallestBlockForRing * placement_.ranks;
    choice = suits_ring ? crowded_ring_
                        : static_cast<std::uint8_t>(
                              cheapest(collective, placement_, machine_, typical, rounds_once));
  }
  return choice;
}

double Selector::predict(const Method& method, std::size_t bytes) const {
  return predicted_seconds(work_of(method, placement_, static_cast<double>(bytes)), machine_);
}

std::size_t Selector::slice_bytes(const Method& method, const Plan& plan) const {
  if (crowded_ring_ != kUnforced && goes_round(method.collective) &&
      &method == algorithms()[crowded_ring_]->method_for(method.collective)) {
    return kCrowdedRingSlice;
  }
  return detail::slice_bytes(machine_.message_bytes, plan.longest_run,
                             work_of(method, placement_, 1).fan);
}

}  // namespace ringfold::detail
