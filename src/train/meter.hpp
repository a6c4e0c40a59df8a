#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "ringfold/communicator.hpp"
#include "ringfold/train/trainer.hpp"

namespace ringfold::train::detail {

// What a call on gradients or parameters stands for.
struct Payload {
  // Before any compression.
  std::uint64_t bytes = 0;
  // The largest of the ranks' shares of them.
  std::uint64_t share_bytes = 0;
  // 2 for an all-reduce, and 1 for either half of one.
  int phases = 1;
  bool compressed = false;
};

// Accounts for the bytes and the waiting of a trainer's steps.
class Meter {
 public:
  explicit Meter(Communicator group) : group_(std::move(group)) {}

  void begin_step();
  // Returns the time that the step spent in wait().
  double end_step();

  // Every call of a step is waited for through this, and any other counts as excess.
  template <typename Call>
  CallReport wait(const Call& call) {
    const auto start = std::chrono::steady_clock::now();
    const CallReport report = call();
    waited_ += std::chrono::steady_clock::now() - start;
    expected_total_ += report.sent_bytes;
    return report;
  }
  void count(const CallReport& report, const Payload& payload);

  // Goes on from the totals of another group's meter.
  void take_over(const Meter& earlier) noexcept;

  // Collective.
  Traffic traffic();

 private:
  std::uint64_t bound() const { return earlier_bound_ + volume_ - volume_ / size_; }

  Communicator group_;
  int size_ = group_.size();
  std::chrono::duration<double> waited_{};
  // What the group's statistics should show.
  std::uint64_t expected_total_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t excess_ = 0;
  // Bytes times phases, of which the bound is (N-1)/N.
  std::uint64_t volume_ = 0;
  std::uint64_t earlier_bound_ = 0;
  bool optimal_ = true;
};

}  // namespace ringfold::train::detail
