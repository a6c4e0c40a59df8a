#pragma once

#include <vector>

#include "exchange.hpp"
#include "layout.hpp"
#include "ringfold/train/model.hpp"
#include "ringfold/train/options.hpp"

namespace ringfold::train::detail {

using Examples = std::span<const std::uint64_t>;

// One of a rank's passes. An idle one adds zeros, and keeps the rank in step with the others.
struct MicroBatch {
  Examples examples;
  bool idle = false;
  // It is no part of the sum at all, so its zeros are negative: adding those changes no bit.
  bool spare = false;
};

// Runs a step's passes, adds up their gradients in float32, and hands each bucket to the exchange
// as soon as it is complete.
//
// The sums form a stack, whose level 0 is the bucket itself, so a single pass copies nothing. A
// pass writes one level and merges it downwards: always into level 0, or in reproducible mode as a
// binary counter carries, which is the library's tree order.
class Accumulator final : private Pass {
 public:
  Accumulator(const Model& model, const Layout& layout, const TrainerOptions& options,
              Exchange& exchange);

  // There is at least one pass. Returns this rank's total, with the exchange's results in place,
  // or with compression, the sums that are yet to be exchanged.
  Tally run(std::span<const MicroBatch> passes, float loss_scale, const Backward& backward);

  // Those of the last run() that were not idle.
  int passes() const { return index_; }
  int overlapped_buckets() const { return overlapped_; }
  std::size_t bytes() const { return levels_.size() * layout_.elements() * sizeof(float); }

 private:
  Examples examples() const override { return examples_; }
  int index() const override { return index_; }
  float loss_scale() const override { return loss_scale_; }
  Buffer gradient(std::size_t parameter) override;
  void ready(std::size_t parameter) override;
  void unused(std::size_t parameter) override;

  void begin_pass(std::size_t pass, bool last);
  void end_pass(bool idle);
  Floats level(int number, std::size_t parameter);
  void deliver(std::size_t parameter);

  const Model& model_;
  const Layout& layout_;
  const TrainerOptions& options_;
  Exchange& exchange_;
  // From level 1 up.
  std::vector<std::vector<float>> levels_;
  int overlapped_ = 0;

  // Of the pass that is running.
  Examples examples_;
  int index_ = 0;
  float loss_scale_ = 1;
  float zero_ = 0;
  int level_ = 0;
  int merges_ = 0;
  bool exchanges_ = false;
  ReadyOrder order_;
  std::vector<bool> asked_;
};

// In the library's tree order.
Tally tree_sum(std::span<const Tally> tallies);

}  // namespace ringfold::train::detail
