#include "train/ledger.hpp"

#include <algorithm>
#include <utility>

namespace ringfold::cli {

Ledger::Ledger(const train::Sampler& sampler)
    : start_(sampler.position()),
      batches_(sampler.batches_in_epoch()),
      examples_before_(start_.epoch * sampler.options().examples +
                       start_.batch * sampler.options().batch) {}

void Ledger::add(const train::StepReport& report, double seconds) {
  const auto [epoch, batch] = pages_.empty() ? start_ : pages_.back().end;
  Page& page = pages_.empty() || ended() ? pages_.emplace_back() : pages_.back();
  page.end = report.ends_epoch ? train::Position{epoch + 1, 0} : train::Position{epoch, batch + 1};
  page.result.epoch =
      static_cast<double>(epoch) + static_cast<double>(batch + 1) / static_cast<double>(batches_);
  // Each example weighs 1, so this counts what the ranks' passes took.
  page.result.examples += static_cast<std::uint64_t>(report.total.weight);
  page.result.seconds += seconds;
  ++page.steps;
  page.exposed_seconds += report.exposed_seconds;
  page.overlapped_buckets += report.overlapped_buckets;
  buckets_ = report.buckets;
  page.diverged = report.outcome != train::Outcome::updated;
  if (page.diverged) {
    ++page.skipped_steps;
    return;
  }
  page.tally = {page.tally.loss + report.total.loss, page.tally.weight + report.total.weight};
  page.result.loss = page.tally.loss / page.tally.weight;
}

bool Ledger::has_boundary_at(train::Position position) const {
  return position == start_ ||
         std::ranges::any_of(pages_, [&](const Page& page) { return page.end == position; });
}

void Ledger::rewind(train::Position position) {
  std::erase_if(pages_, [&](const Page& page) {
    return std::pair(page.end.epoch, page.end.batch) > std::pair(position.epoch, position.batch);
  });
}

std::uint64_t Ledger::steps() const {
  if (pages_.empty()) return 0;
  const auto [epoch, batch] = pages_.back().end;
  return (epoch - start_.epoch) * batches_ + batch - start_.batch;
}

void Ledger::fill(TrainResult& result) const {
  result.examples_seen = examples_before_;
  result.buckets = buckets_;
  for (const Page& page : pages_) {
    result.history.push_back(page.result);
    result.examples_seen += page.result.examples;
    result.seconds += page.result.seconds;
    result.steps += page.steps;
    result.skipped_steps += page.skipped_steps;
    result.diverged = page.diverged;
    result.exposed_seconds += page.exposed_seconds;
    result.overlapped_buckets += page.overlapped_buckets;
  }
}

}  // namespace ringfold::cli
