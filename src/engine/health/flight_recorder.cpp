#include "engine/health/flight_recorder.hpp"

#include <fmt/core.h>

#include "engine/health/trace.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {
namespace {

constexpr std::string_view kInFlight = "in flight";

std::string line_of(const Signature& call, std::string_view outcome) {
  return fmt::format("call {}: {}: {}", call.number(), describe_arguments(call), outcome);
}

std::string line_of(const FlightRecorder::TransferRecord& transfer, std::string_view outcome) {
  const Label& label = transfer.label;
  return fmt::format(
      "{} of {} {} {} {}, {}: {}", transfer.sends ? "send" : "receive", label.count,
      to_string(label.type), transfer.sends ? "to" : "from",
      transfer.peer == kAnySource ? "any rank" : fmt::format("rank {}", transfer.peer),
      label.tag == kAnyTag ? "any tag" : fmt::format("tag {}", label.tag), outcome);
}

// A call must not fail for want of memory to trace it.
template <typename Describe>
void add_event(Trace& trace, Trace::Event event, Describe describe) noexcept {
  try {
    event.end = Clock::now();
    if (event.start == Deadline{}) event.start = event.end;
    const std::string detail(describe());
    event.detail = detail;
    trace.add(event);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

FlightRecorder::FlightRecorder(const std::string& group, std::atomic<std::uint64_t>& clock,
                               Trace* trace)
    : group_(group),
      clock_(clock),
      trace_(trace),
      track_(trace != nullptr ? trace->add_track("group " + group) : 0) {}

[[gnu::noinline]] void FlightRecorder::trace_collective(std::string_view outcome) noexcept {
  const Signature& call = collectives_[collectives_.added - 1].call;
  add_event(*trace_, {.track = track_, .name = to_string(call.collective()), .start = began_},
            [&] { return line_of(call, outcome); });
}

FlightRecorder::TransferToken FlightRecorder::begin_transfer(const TransferRecord& transfer) {
  transfers_.add({tick(), transfer, kInFlight});
  return {transfers_.added - 1, trace_ != nullptr ? Clock::now() : Deadline{}};
}

void FlightRecorder::end_transfer(const TransferToken& token, const TransferRecord& transfer,
                                  std::string_view outcome) noexcept {
  if (token.index >= transfers_.oldest()) {
    transfers_[token.index] = {transfers_[token.index].moment, transfer, outcome};
  }
  if (trace_ == nullptr) return;
  const std::string_view name = transfer.sends ? "send" : "receive";
  add_event(*trace_, {.track = track_, .name = name, .start = token.began, .overlaps = true},
            [&] { return fmt::format("group {}, {}", group_, line_of(transfer, outcome)); });
}

void FlightRecorder::note_launch(const Signature& call) const {
  const std::lock_guard lock(launches_mutex_);
  launches_.add({tick(), call});
  if (trace_ == nullptr) return;
  add_event(*trace_, {.track = track_, .name = "device launch"},
            [&] { return describe_arguments(call); });
}

void FlightRecorder::note_event(std::string_view name, std::string_view detail) noexcept {
  if (trace_ == nullptr) return;
  add_event(*trace_, {.track = track_, .name = name}, [&] { return detail; });
}

void FlightRecorder::note_failure(const Error& error) noexcept {
  failed_ = true;
  if (trace_ != nullptr && in_flight_) trace_collective("failed");
  note_event("failure", error.what());
}

CallHistory FlightRecorder::history() const {
  CallHistory history{.whole = collectives_.oldest() == 0};
  for (std::uint64_t i = collectives_.oldest(); i < collectives_.added; ++i) {
    history.calls.push_back(collectives_[i].call);
  }
  return history;
}

void FlightRecorder::list(std::vector<Line>& lines) const {
  const auto add = [&](std::uint64_t moment, const std::string& text) {
    lines.push_back({moment, fmt::format("group {}, {}", group_, text)});
  };
  for (std::uint64_t i = collectives_.oldest(); i < collectives_.added; ++i) {
    const bool done = !in_flight_ || i + 1 < collectives_.added;
    const std::string_view unfinished = failed_ ? "failed" : kInFlight;
    add(collectives_[i].moment, line_of(collectives_[i].call, done ? "done" : unfinished));
  }
  for (std::uint64_t i = transfers_.oldest(); i < transfers_.added; ++i) {
    const TransferEntry& entry = transfers_[i];
    const bool cut_short = failed_ && entry.outcome == kInFlight;
    add(entry.moment, line_of(entry.transfer, cut_short ? "failed" : entry.outcome));
  }
  const std::lock_guard lock(launches_mutex_);
  for (std::uint64_t i = launches_.oldest(); i < launches_.added; ++i) {
    add(launches_[i].moment,
        fmt::format("on the device: {}: enqueued", describe_arguments(launches_[i].call)));
  }
}

}  // namespace ringfold::detail
