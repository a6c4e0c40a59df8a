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

Machine machine_of(const Layout& layout) {
  Machine machine = typical_machine(layout.placement.hosts, layout.mapped);
  const DefaultFloatMode float_mode;
  if (layout.crowding > 1) {
    machine.local.latency += kTurnSeconds;
    // They share its cache too.
    if (layout.mapped && layout.placement.hosts == 1) machine.message_bytes /= 2;
  }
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
    : Selector(layout.placement, machine_of(layout), settings) {}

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
    choice = static_cast<std::uint8_t>(
        cheapest(collective, placement_, machine_, bytes_of_class(size_class), rounds_once));
  }
  return choice;
}

double Selector::predict(const Method& method, std::size_t bytes) const {
  return predicted_seconds(work_of(method, placement_, static_cast<double>(bytes)), machine_);
}

std::size_t Selector::slice_bytes(const Method& method, const Plan& plan) const {
  return detail::slice_bytes(machine_.message_bytes, plan.longest_run,
                             work_of(method, placement_, 1).fan);
}

}  // namespace ringfold::detail
