#include "verify/races.hpp"

#include <fmt/core.h>

#include <utility>

namespace ringfold::detail {

RaceCheck::RaceCheck(const Graph& graph, std::span<const int> order)
    : graph_(graph),
      memory_(graph.claim().ranks),
      position_(graph.size()),
      earlier_(graph.size()),
      last_in_lane_(graph.lanes()),
      reached_(graph.size()) {
  for (int position = 0; position < graph.size(); ++position) position_[order[position]] = position;
}

void RaceCheck::check(const Strand& strand) {
  // A barrier has no buffers that could be the same.
  const bool has_in_place = graph_.claim().collective != Collective::barrier;
  link(strand);
  for (const bool in_place : {false, true}) {
    if (in_place && !has_in_place) break;
    for (const int step : strand.steps) {
      Memory& memory = memory_[graph_[step].rank];
      memory.writer = kNoStep;
      memory.reads.clear();
    }
    for (const int step : strand.steps) run(step, strand.block_at(graph_[step].rank), in_place);
  }
}

void RaceCheck::link(const Strand& strand) {
  for (const int step : strand.steps) last_in_lane_[graph_[step].lane] = kNoStep;
  for (const int step : strand.steps) {
    earlier_[step] = std::exchange(last_in_lane_[graph_[step].lane], step);
  }
}

void RaceCheck::run(int step, int block, bool in_place) {
  const Graph::Node& node = graph_[step];
  Memory& memory = memory_[node.rank];
  const auto reject = [&](std::string_view does, int other, std::string_view other_does) {
    graph_.reject(step, fmt::format("{}{} block {}, which {} {}", in_place ? "in place, " : "",
                                    does, block, graph_.name(other), other_does));
  };
  const bool reads = node.source == Place::output || (in_place && node.source == Place::input);
  // A copy onto itself is not made, unless it has to scale.
  const bool stays = reads && graph_.source_count(step) == 1 &&
                     (node.source == Place::output || !reduces(graph_.claim().collective));
  const bool writes = node.destination == Place::output && !stays;

  if (memory.writer != kNoStep && (reads || writes)) {
    if (reads && node.source == Place::input) {
      reject("needs input", memory.writer, "can overwrite before that");
    }
    if (!happens_before(memory.writer, step)) {
      reject(writes ? "overwrites" : "reads", memory.writer, "may not have written yet");
    }
  }
  if (writes) {
    for (const Read& read : memory.reads) {
      if (happens_before(read.until, step)) continue;
      reject("overwrites", read.step,
             read.until == read.step
                 ? "may not have read yet"
                 : fmt::format("has lent and rank {} may still read", graph_[read.until].rank));
    }
    memory.writer = step;
    memory.reads.clear();
  } else if (reads) {
    memory.reads.push_back({step, step});
  }

  const bool lends = node.lending >= (in_place ? Lending::always : Lending::out_of_place);
  if (lends && (reads || writes)) {
    for (const Graph::End& send : graph_.sends(step)) memory.reads.push_back({step, send.partner});
  }
}

// Searches back from `second`, no further than where `first` stands in the order.
bool RaceCheck::happens_before(int first, int second) {
  const auto follows_in_lane = [&](int step) {
    return graph_[step].lane == graph_[first].lane && step >= first;
  };
  if (follows_in_lane(second)) return true;
  ++search_;
  frontier_.assign(1, second);
  const auto reach = [&](int step) {
    if (step == kNoStep || position_[step] < position_[first]) return false;
    if (std::exchange(reached_[step], search_) != search_) frontier_.push_back(step);
    return follows_in_lane(step);
  };
  for (std::size_t next = 0; next < frontier_.size();) {
    const int step = frontier_[next++];
    if (reach(earlier_[step])) return true;
    for (const Graph::End& receive : graph_.receives(step)) {
      if (reach(receive.partner)) return true;
    }
  }
  return false;
}

}  // namespace ringfold::detail
