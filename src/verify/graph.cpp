#include "verify/graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfold/error.hpp"

namespace ringfold::detail {
namespace {

bool ascend_from_zero(const std::vector<Fraction>& starts) {
  __extension__ using Wide = unsigned __int128;
  Fraction last;
  for (const Fraction& start : starts) {
    if (start.denominator == 0 || start.numerator > start.denominator ||
        Wide{start.numerator} * last.denominator < Wide{last.numerator} * start.denominator) {
      return false;
    }
    last = start;
  }
  return starts.front().numerator == 0;
}

}  // namespace

// One end of a message, filed under its channel and direction.
struct Graph::Post {
  std::uint64_t route;
  int step;
  int end;
};

Graph::Graph(const Proposition& claim, const std::function<Plan(int rank)>& plan_of)
    : claim_(claim) {
  for (int rank = 0; rank < claim.ranks; ++rank) {
    const Plan plan = plan_of(rank);
    check_cut(rank, plan);
    if (plan.lanes.empty()) reject_rank(rank, "has no lane");
    int number = 0;
    for (const Lane& lane : plan.lanes) {
      if (lane.steps.empty()) reject_rank(rank, fmt::format("lane {} has no step", number));
      if (lane.channel < 0 || lane.channel >= kMaxChannels) {
        reject_rank(rank, fmt::format("the channel of lane {} is out of range", number));
      }
      lanes_.push_back({number++, lane.channel, size()});
      for (const Step& step : lane.steps) add_step(rank, step);
    }
  }
  match_messages();
}

void Graph::check_cut(int rank, const Plan& plan) {
  if (rank > 0) {
    if (plan.blocks != cut_.blocks || plan.starts != cut_.starts ||
        plan.longest_run != cut_.longest_run) {
      reject_rank(rank, "its blocks, their starts or its longest run differ from those of rank 0");
    }
    return;
  }
  cut_ = {plan.blocks, plan.starts, plan.longest_run};
  const bool barrier = claim_.collective == Collective::barrier;
  if (barrier || has_block_per_rank(claim_.collective)) {
    if (plan.blocks != (barrier ? 1 : claim_.ranks) || !plan.starts.empty()) {
      reject_rank(rank, "cuts its own blocks, but this collective's are given");
    }
  }
  if (plan.blocks < 1) reject_rank(rank, "has no block");
  if (!plan.starts.empty() &&
      (std::ssize(plan.starts) != plan.blocks || !ascend_from_zero(plan.starts))) {
    reject_rank(rank, "its blocks need one start each, ascending from 0 to at most 1");
  }
}

void Graph::add_step(int rank, const Step& step) {
  const int id = size();
  Node& node = nodes_.emplace_back(Node{
      .rank = rank, .lane = lanes() - 1, .completes = step.completes, .lending = step.lending});
  const auto add_side = [&](const std::vector<Operand>& operands, Lists<End>& ends, Place& local) {
    if (operands.empty()) reject(id, "lacks a source or a destination");
    int position = 0;
    for (const Operand& operand : operands) {
      if (operand.place != Place::peer) {
        if (local != Place::peer) reject(id, "has two local sources, or two local destinations");
        local = operand.place;
        position = static_cast<int>(&operand - operands.data());
      } else if (operand.index < 0 || operand.index >= claim_.ranks || operand.index == rank) {
        reject(id, fmt::format("names rank {}, which is not a peer", operand.index));
      } else {
        ends.items.push_back({.peer = operand.index});
      }
    }
    ends.close();
    return position;
  };
  node.local_position = add_side(step.sources, receives_, node.source);
  add_side(step.destinations, sends_, node.destination);
  blocks_.items.insert(blocks_.items.end(), step.blocks.begin(), step.blocks.end());
  blocks_.close();
  check_step(id);
}

void Graph::check_step(int step) const {
  const Node& node = nodes_[step];
  const auto run = std::ssize(blocks(step));
  if (run == 0) reject(step, "names no block");
  if (run > cut_.longest_run) {
    reject(step, fmt::format("has a run of {}, but the longest run is {}", run, cut_.longest_run));
  }
  if (node.destination == Place::input) reject(step, "writes the input");
  for (const int block : blocks(step)) {
    if (block < 0 || block >= cut_.blocks) {
      reject(step, fmt::format("block {} is out of range", block));
    }
    if (node.source == Place::input && !has_input(node.rank, block)) {
      reject(step, fmt::format("this rank has no input block {}", block));
    }
    if ((node.source == Place::output || node.destination == Place::output) &&
        !has_output(node.rank, block)) {
      reject(step, fmt::format("this rank has no output block {}", block));
    }
  }

  const bool combines = source_count(step) > 1;
  if (combines && !reduces(claim_.collective) && claim_.collective != Collective::barrier) {
    reject(step, "reduces in a collective that only copies");
  }
  if (node.completes && !combines) reject(step, "is to divide, but only a reduction can");
  if (node.lending == Lending::never || sends(step).empty()) return;
  const Place resting =
      node.destination != Place::peer || combines ? node.destination : node.source;
  if (resting == Place::peer) reject(step, "lends a result that lies nowhere");
  if (resting == Place::scratch) reject(step, "lends scratch, which the next slice overwrites");
}

// Sorted by route, and within a route in the order of travel.
std::vector<Graph::Post> Graph::posts(const Lists<End>& ends, bool sending) const {
  std::vector<Post> all;
  all.reserve(ends.items.size());
  for (int step = 0; step < size(); ++step) {
    const Node& node = nodes_[step];
    for (const End& end : ends.of(step)) {
      const std::uint64_t from = sending ? node.rank : end.peer;
      const std::uint64_t to = sending ? end.peer : node.rank;
      all.push_back({(from * claim_.ranks + to) * kMaxChannels + lanes_[node.lane].channel, step,
                     static_cast<int>(all.size())});
    }
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const Post& a, const Post& b) { return a.route < b.route; });
  for (std::size_t i = 1; i < all.size(); ++i) {
    const auto [earlier, post] = std::pair(all[i - 1], all[i]);
    if (earlier.route != post.route) continue;
    const int peer = ends.items[post.end].peer;
    if (earlier.step == post.step) reject(post.step, fmt::format("names rank {} twice", peer));
    if (nodes_[earlier.step].lane != nodes_[post.step].lane) {
      reject(post.step, fmt::format("shares a channel {} rank {} with another lane, at {}",
                                    sending ? "to" : "from", peer, name(earlier.step)));
    }
  }
  return all;
}

void Graph::match_messages() {
  const std::vector<Post> sent = posts(sends_, true);
  const std::vector<Post> awaited = posts(receives_, false);
  for (std::size_t i = 0; i < std::max(sent.size(), awaited.size()); ++i) {
    if (i == awaited.size() || (i < sent.size() && sent[i].route < awaited[i].route)) {
      reject(sent[i].step, fmt::format("sends a message that rank {} never receives",
                                       sends_.items[sent[i].end].peer));
    }
    if (i == sent.size() || awaited[i].route < sent[i].route) {
      reject(awaited[i].step, fmt::format("waits for a message that rank {} never sends",
                                          receives_.items[awaited[i].end].peer));
    }
    End& send = sends_.items[sent[i].end];
    send.partner = awaited[i].step;
    receives_.items[awaited[i].end].partner = sent[i].step;
    if (i >= kPlanDepth && sent[i - kPlanDepth].route == sent[i].route) {
      send.makes_room = awaited[i - kPlanDepth].step;
    }
  }
  for (std::size_t i = 0; i < sent.size(); ++i) check_blocks_agree(sent[i].step, awaited[i].step);
}

void Graph::check_blocks_agree(int sender, int receiver) const {
  const auto sent = blocks(sender);
  const auto taken = blocks(receiver);
  // In an all-to-all only the two ends know a block's size, and each names it after the other.
  const bool agree = claim_.collective == Collective::all_to_all
                         ? sent.size() == 1 && taken.size() == 1 &&
                               sent[0] == nodes_[receiver].rank && taken[0] == nodes_[sender].rank
                         : std::equal(sent.begin(), sent.end(), taken.begin(), taken.end());
  if (agree) return;
  reject(receiver, fmt::format("expects other blocks ({} from block {}) than {} sends ({} from {})",
                               taken.size(), taken[0], name(sender), sent.size(), sent[0]));
}

int Graph::source_count(int step) const {
  return static_cast<int>(receives(step).size()) + (nodes_[step].source != Place::peer ? 1 : 0);
}

int Graph::before_in_lane(int step) const {
  return step == lanes_[nodes_[step].lane].first_step ? kNoStep : step - 1;
}

bool Graph::has_input(int rank, int block) const {
  switch (claim_.collective) {
    case Collective::all_gather:
    case Collective::gather: return block == rank;
    case Collective::broadcast:
    case Collective::scatter: return rank == claim_.root;
    default: return true;
  }
}

bool Graph::has_output(int rank, int block) const {
  switch (claim_.collective) {
    case Collective::reduce_scatter:
    case Collective::scatter: return block == rank;
    case Collective::reduce:
    case Collective::gather: return rank == claim_.root;
    default: return true;
  }
}

std::string Graph::name(int step) const {
  const LaneInfo& lane = lanes_[nodes_[step].lane];
  return fmt::format("rank {}, lane {}, step {}", nodes_[step].rank, lane.number,
                     step - lane.first_step);
}

void Graph::reject(int step, std::string_view what) const {
  throw Error(ErrorCode::internal, fmt::format("{}: {}", name(step), what));
}

void Graph::reject_rank(int rank, std::string_view what) {
  throw Error(ErrorCode::internal, fmt::format("rank {}: {}", rank, what));
}

}  // namespace ringfold::detail
