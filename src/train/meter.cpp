#include "meter.hpp"

namespace ringfold::train::detail {
namespace {

// Others meet the bound only on some layouts, such as one_shot on two ranks.
bool promises_bound(std::string_view algorithm) {
  return algorithm == "ring" || algorithm == "circulant" || algorithm == "two_shot" ||
         algorithm == "direct";
}

}  // namespace

void Meter::begin_step() {
  waited_ = {};
  expected_total_ = group_.statistics().sent_bytes;
}

double Meter::end_step() {
  const std::uint64_t stray = group_.statistics().sent_bytes - expected_total_;
  sent_ += stray;
  excess_ += stray;
  return waited_.count();
}

void Meter::count(const CallReport& report, const Payload& payload) {
  sent_ += report.sent_bytes;
  volume_ += payload.phases * payload.bytes;
  const std::uint64_t due = payload.share_bytes * payload.phases * (size_ - 1);
  if (payload.compressed || (report.sent_bytes > due && !promises_bound(report.algorithm))) {
    optimal_ = false;
  } else if (report.sent_bytes > due) {
    excess_ += report.sent_bytes - due;
  }
}

void Meter::take_over(const Meter& earlier) noexcept {
  sent_ = earlier.sent_;
  excess_ = earlier.excess_;
  earlier_bound_ = earlier.bound();
  optimal_ = earlier.optimal_;
}

Traffic Meter::traffic() {
  std::uint64_t most[] = {sent_, excess_, optimal_ ? 0U : 1U, bound()};
  group_.all_reduce(most, Op::max);
  return {.sent_bytes = most[0],
          .bound_bytes = most[3],
          .optimal = most[2] == 0,
          .excess_bytes = most[1]};
}

}  // namespace ringfold::train::detail
