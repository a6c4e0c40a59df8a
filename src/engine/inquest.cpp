#include "engine/inquest.hpp"

#include <algorithm>
#include <thread>

#include "engine/health/verdict.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kBetweenComparisons = 400ms;
constexpr Clock::duration kLongestInquest = 1200ms;
// A rank that has answered may not have come to the call yet.
constexpr Clock::duration kBetweenQuestions = 50ms;

CallHistory own_history(const Roster& roster, const Signature& call) {
  return call.on_device() ? CallHistory{{call.shared()}} : roster.recorder.history();
}

// Messages tell of one call of ranks that may never answer, or have run far ahead.
void add_evidence(Histories& histories, Roster& roster, const Disagreement& disagreement) {
  const Signature& ours = disagreement.ours;
  const auto add = [&](int peer, const Signature& call) {
    std::vector<Signature>& known = histories[peer].calls;
    const auto is_it = [&](const Signature& one) { return one.number() == call.number(); };
    if (!ours.precedes(call) && std::ranges::none_of(known, is_it))
      histories[peer] = {{call.shared()}};
  };
  if (disagreement.theirs) add(disagreement.peer, *disagreement.theirs);
  if (ours.on_device()) return;
  for (const int ally : disagreement.allies) {
    if (ally != disagreement.peer) add(ally, ours);
  }
  for (const Port& port : roster.lookouts()) {
    const transport::Message* message = port.channel->poll();
    if (message != nullptr) add(port.peer, Signature(message->envelope));
  }
}

}  // namespace

void look_for_strays(Roster& roster, const Signature& call) {
  for (const Port& port : roster.lookouts()) {
    const transport::Message* message = port.channel->poll();
    if (message == nullptr) continue;
    const Signature theirs(message->envelope);
    if (call.precedes(theirs) || call.matches(theirs.shared().envelope())) continue;
    fail_mismatch(port.peer, theirs, roster.world_rank(), call, roster.name);
  }
}

void compare_calls(const Roster& roster, std::span<const int> peers, const Signature& call,
                   Deadline now) {
  const int self = roster.world_rank();
  for (const int peer : peers) {
    const CallHistory& theirs =
        roster.runtime.health.consult(roster.id, peer, now - kBetweenComparisons).answer.history;
    if (theirs.calls.empty()) continue;
    const Histories pair{{self, own_history(roster, call)}, {peer, theirs}};
    if (const std::optional<Verdict> verdict = weigh_histories(pair, 2, roster.name)) {
      throw Disagreement{verdict->error, peer, call, std::nullopt};
    }
  }
}

ToldFailure hold_inquest(Roster& roster, const Disagreement& disagreement) {
  const Signature& ours = disagreement.ours;
  const std::optional<Signature>& theirs = disagreement.theirs;
  // No other rank can speak to a count that only a pair knows, and a device keeps no history.
  if (theirs && (ours.shared().matches(theirs->shared().envelope()) ||
                 (ours.on_device() && theirs->number() != ours.number()))) {
    return {disagreement, kNoCall};
  }

  Health& health = roster.runtime.health;
  Histories histories{{roster.world_rank(), own_history(roster, ours)}};
  for (const Deadline began = Clock::now();;) {
    health.look_around();
    for (const Failure& told : roster.news().failures) {
      if (told.error.code() == ErrorCode::mismatch) return {told.error, told.from_call};
    }
    const Deadline now = Clock::now();
    bool awaits = false;
    for (const int peer : roster.members) {
      if (peer == roster.world_rank()) continue;
      const Deadline since = std::max(began, now - kBetweenQuestions);
      const CallHistory& history = health.consult(roster.id, peer, since).answer.history;
      if (!history.calls.empty()) histories[peer] = history;
      awaits |= !has_left(roster, peer, now);
    }
    add_evidence(histories, roster, disagreement);

    const std::optional<Verdict> verdict = weigh_histories(histories, roster.size(), roster.name);
    const bool over = !awaits || now - began >= kLongestInquest;
    if (verdict && (verdict->firm || over)) {
      return {verdict->error, verdict->call.on_device() ? 0 : verdict->call.number()};
    }
    if (over) return {disagreement, 0};
    std::this_thread::sleep_for(std::min<Clock::duration>((now - began) / 4, 10ms));
  }
}

}  // namespace ringfold::detail
