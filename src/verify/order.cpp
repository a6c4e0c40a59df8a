#include "verify/order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace ringfold::detail {
namespace {

struct Visit {
  int step;
  std::size_t waits_seen = 0;
};

// The next thing that a step waits for, which may be kNoStep; nothing once all have been seen.
std::optional<int> next_wait(const Graph& graph, Visit& visit, bool bounded) {
  std::size_t index = visit.waits_seen++;
  if (index-- == 0) return graph.before_in_lane(visit.step);
  const auto receives = graph.receives(visit.step);
  if (index < receives.size()) return receives[index].partner;
  index -= receives.size();
  const auto sends = graph.sends(visit.step);
  if (bounded && index < sends.size()) return sends[index].makes_room;
  return std::nullopt;
}

struct Sorted {
  std::vector<int> order;
  // Each waits for the next, and the last for the first.
  std::vector<Visit> cycle;
};

Sorted sort_steps(const Graph& graph, bool bounded) {
  enum class State : std::uint8_t { unseen, waiting, done };
  std::vector<State> states(graph.size());
  Sorted sorted;
  sorted.order.reserve(graph.size());
  std::vector<Visit> path;
  const auto enter = [&](int step) {
    if (states[step] != State::unseen) return;
    states[step] = State::waiting;
    path.push_back({step});
  };
  for (int first = 0; first < graph.size(); ++first) {
    enter(first);
    while (!path.empty()) {
      const std::optional<int> awaited = next_wait(graph, path.back(), bounded);
      if (awaited == kNoStep) continue;
      if (!awaited) {
        states[path.back().step] = State::done;
        sorted.order.push_back(path.back().step);
        path.pop_back();
      } else if (states[*awaited] == State::waiting) {
        const auto is_awaited = [&](const Visit& visit) { return visit.step == *awaited; };
        sorted.cycle.assign(std::find_if(path.begin(), path.end(), is_awaited), path.end());
        return sorted;
      } else {
        enter(*awaited);
      }
    }
  }
  return sorted;
}

[[noreturn]] void reject_cycle(const Graph& graph, const std::vector<Visit>& cycle,
                               std::string_view what) {
  graph.reject(cycle[0].step, fmt::format("{}: it waits for {}, and so round {} steps", what,
                                          graph.name(cycle[1].step), cycle.size()));
}

}  // namespace

std::vector<int> order_steps(const Graph& graph) {
  Sorted bounded = sort_steps(graph, true);
  if (bounded.cycle.empty()) return std::move(bounded.order);
  const Sorted unbounded = sort_steps(graph, false);
  if (!unbounded.cycle.empty()) reject_cycle(graph, unbounded.cycle, "is in a cycle");
  reject_cycle(graph, bounded.cycle,
               fmt::format("deadlocks when a channel holds {} messages", kPlanDepth));
}

}  // namespace ringfold::detail
