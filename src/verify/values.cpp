#include "verify/values.hpp"

#include <fmt/core.h>

#include <bit>
#include <numeric>

namespace ringfold::detail {

ValueCheck::ValueCheck(const Graph& graph)
    : graph_(graph),
      ranks_(graph.claim().ranks),
      barrier_(graph.claim().collective == Collective::barrier),
      terms_(ranks_),
      results_(graph.size()),
      scratch_(graph.lanes()),
      outputs_(ranks_) {}

void ValueCheck::check(const Strand& strand) {
  if (!known_.empty()) known_.clear();
  terms_.resize(ranks_);
  for (const int rank : strand.owners) outputs_[rank] = {};
  for (const int step : strand.steps) scratch_[graph_[step].lane] = kNothing;

  for (const int step : strand.steps) run(step, strand.block_at(graph_[step].rank));

  for (const int rank : strand.owners) {
    if (outputs_[rank].value != kNothing) continue;
    Graph::reject_rank(rank, fmt::format("no step writes output block {}", strand.block_at(rank)));
  }
  if (barrier_ || reduces(graph_.claim().collective)) {
    check_reductions(strand);
  } else {
    check_copies(strand);
  }
}

ValueCheck::Expression ValueCheck::term(Expression left, Expression right, int step) {
  const std::uint64_t key = static_cast<std::uint64_t>(left) << 32 | static_cast<unsigned>(right);
  const auto [known, is_new] = known_.try_emplace(key, static_cast<Expression>(terms_.size()));
  if (is_new) terms_.push_back({left, right, step});
  return known->second;
}

ValueCheck::Expression ValueCheck::fold(std::span<const Expression> operands, int step) {
  if (operands.size() == 1) return operands[0];
  const std::size_t middle = std::bit_floor(operands.size() - 1);
  const Expression left = fold(operands.first(middle), step);
  return term(left, fold(operands.subspan(middle), step), step);
}

bool ValueCheck::is_quotient(Expression value) const {
  return value >= ranks_ && terms_[value].right == kNothing;
}

void ValueCheck::run(int step, int block) {
  const Graph::Node& node = graph_[step];
  operands_.clear();
  for (const Graph::End& receive : graph_.receives(step)) {
    operands_.push_back(results_[receive.partner]);
  }
  if (node.source != Place::peer) {
    Expression local = node.rank;
    if (node.source == Place::output) local = outputs_[node.rank].value;
    if (node.source == Place::scratch) local = scratch_[node.lane];
    if (local == kNothing) {
      const bool scratch = node.source == Place::scratch;
      graph_.reject(step, fmt::format("reads {} block {} before {} has written it",
                                      scratch ? "scratch" : "output", block,
                                      scratch ? "its lane" : "any step"));
    }
    operands_.insert(operands_.begin() + node.local_position, local);
  }
  const auto count = std::ssize(operands_);
  if (graph_.claim().direct && !barrier_ && count > 1 && count != ranks_) {
    graph_.reject(step, "a direct algorithm must reduce over all ranks in one step");
  }

  Expression result = fold(operands_, step);
  if (node.completes && !barrier_) result = term(result, kNothing, step);
  results_[step] = result;
  if (node.destination == Place::output) outputs_[node.rank] = {result, step};
  if (node.destination == Place::scratch) scratch_[node.lane] = result;
}

void ValueCheck::check_copies(const Strand& strand) const {
  const Proposition& claim = graph_.claim();
  const bool from_root =
      claim.collective == Collective::broadcast || claim.collective == Collective::scatter;
  for (const int rank : strand.owners) {
    const int block = strand.block_at(rank);
    const int origin = from_root ? claim.root : block;
    const auto [value, writer] = outputs_[rank];
    if (value == origin) continue;
    graph_.reject(writer, fmt::format("leaves the data of rank {} in output block {}, not that of "
                                      "rank {}",
                                      value, block, origin));
  }
}

void ValueCheck::check_reductions(const Strand& strand) {
  const Output& first = outputs_[strand.owners.front()];
  check_reduction(first, strand.number);
  if (graph_.claim().direct && !barrier_) check_formula(first, strand.number);
  for (const int rank : strand.owners) {
    const Output& output = outputs_[rank];
    if (output.value == first.value) continue;
    check_reduction(output, strand.number);
    if (barrier_) continue;
    graph_.reject(output.writer,
                  fmt::format("leaves a different expression in output block {} than {} does",
                              strand.number, graph_.name(first.writer)));
  }
}

void ValueCheck::check_reduction(const Output& output, int block) {
  ++walk_;
  Expression inner_quotient = kNothing;
  std::vector<Expression> pending{output.value};
  while (!pending.empty()) {
    Expression value = pending.back();
    pending.pop_back();
    Term& reached = terms_[value];
    if (reached.walk == walk_) {
      if (barrier_) continue;
      while (value >= ranks_) value = terms_[value].left;
      graph_.reject(output.writer,
                    fmt::format("output block {} counts the contribution of rank {} more than once",
                                block, value));
    }
    reached.walk = walk_;
    if (is_quotient(value) && value != output.value) inner_quotient = value;
    if (reached.left != kNothing) pending.push_back(reached.left);
    if (reached.right != kNothing) pending.push_back(reached.right);
  }
  for (int rank = 0; rank < ranks_; ++rank) {
    if (terms_[rank].walk == walk_) continue;
    graph_.reject(output.writer,
                  fmt::format("output block {} lacks the contribution of rank {}", block, rank));
  }

  const bool divided = is_quotient(output.value);
  if (inner_quotient != kNothing) {
    graph_.reject(terms_[inner_quotient].step,
                  divided ? fmt::format("divides block {}, and {} divides it again", block,
                                        graph_.name(terms_[output.value].step))
                          : fmt::format("divides block {} before it is complete", block));
  }
  if (!divided && !barrier_ && ranks_ > 1) {
    graph_.reject(terms_[output.value].step,
                  fmt::format("completes block {} but does not divide it", block));
  }
}

void ValueCheck::check_formula(const Output& output, int block) {
  if (ranks_ == 1) return;
  operands_.resize(ranks_);
  std::iota(operands_.begin(), operands_.end(), 0);
  const Expression formula = fold(operands_, kNoStep);
  if (terms_[output.value].left == formula) return;
  graph_.reject(terms_[output.value].step,
                fmt::format("a direct algorithm must reduce block {} in rank order", block));
}

}  // namespace ringfold::detail
