#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "verify/strand.hpp"

namespace ringfold::detail {

// Runs a strand on expressions instead of numbers, and checks what it leaves in the outputs. One
// schedule, out of place, stands for all once RaceCheck has passed. A contribution comes into
// being, scaled, where the input is read, so one that is counted once is scaled once.
class ValueCheck {
 public:
  explicit ValueCheck(const Graph& graph);

  // Throws on the first wrong value.
  void check(const Strand& strand);

 private:
  // Equal expressions have the same number. Number r is the contribution of rank r.
  using Expression = int;
  static constexpr Expression kNothing = -1;

  // `left` op `right`, or without a right, `left` divided by the number of ranks.
  struct Term {
    Expression left = kNothing;
    Expression right = kNothing;
    // The first step to compute it.
    int step = kNoStep;
    // The last walk that reached it.
    int walk = 0;
  };

  struct Output {
    Expression value = kNothing;
    int writer = kNoStep;
  };

  Expression term(Expression left, Expression right, int step);
  Expression fold(std::span<const Expression> operands, int step);
  bool is_quotient(Expression value) const;

  void run(int step, int block);
  void check_copies(const Strand& strand) const;
  void check_reductions(const Strand& strand);
  void check_reduction(const Output& output, int block);
  void check_formula(const Output& output, int block);

  const Graph& graph_;
  const int ranks_;
  const bool barrier_;
  std::vector<Term> terms_;
  std::unordered_map<std::uint64_t, Expression> known_;
  int walk_ = 0;
  // By step, by lane and by rank.
  std::vector<Expression> results_;
  std::vector<Expression> scratch_;
  std::vector<Output> outputs_;
  std::vector<Expression> operands_;
};

}  // namespace ringfold::detail
