#include "engine/departures.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

// A farewell has a channel of its own, and may overtake a message.
constexpr std::chrono::milliseconds kOvertaking{100};

}  // namespace

void heed_failures(const Roster& roster, std::uint64_t call) {
  for (const Failure& failure : roster.news().failures) {
    if (call >= failure.from_call) throw ToldFailure{failure.error, failure.from_call};
  }
}

void heed_timeouts(const Roster& roster, std::uint64_t call, std::span<const int> awaited) {
  for (const Failure& failure : roster.news().failures) {
    const Error& error = failure.error;
    if (error.code() == ErrorCode::timeout && std::ranges::count(awaited, error.culprit()) != 0) {
      throw ToldFailure{error, call};
    }
  }
}

bool has_left(const Roster& roster, int peer, Deadline now) {
  if (roster.runtime.mesh.is_gone(peer)) return true;
  const auto& departures = roster.news().departures;
  const auto found = departures.find(peer);
  return found != departures.end() && now >= found->second.heard + kOvertaking;
}

std::optional<int> find_deserter(const Roster& roster, std::uint64_t call) {
  for (const auto& [peer, departure] : roster.news().departures) {
    // One that had failed has told why.
    const Farewell& farewell = departure.farewell;
    if (farewell.after == Farewell::After::success && farewell.last_finished < call) return peer;
  }
  return std::nullopt;
}

std::optional<int> find_vanished(const Roster& roster, std::uint64_t call) {
  for (const auto& [peer, departure] : roster.news().departures) {
    if (departure.farewell.last_finished >= call) return std::nullopt;
  }
  for (const int peer : roster.members) {
    if (roster.runtime.mesh.is_gone(peer) && !roster.news().departures.contains(peer)) return peer;
  }
  return std::nullopt;
}

Error accuse(const Roster& roster, ErrorCode code, int peer, std::string_view deed) {
  const std::string text =
      fmt::format("rank {} (on {}) {}", peer, roster.runtime.mesh.members[peer].host_name, deed);
  const std::optional<Error>& excuse = roster.runtime.health.excuse_of(peer);
  if (!excuse || excuse->culprit() == Error::kNoRank || excuse->culprit() == roster.world_rank()) {
    return {code, text, peer};
  }
  return {code, fmt::format("{}; after that, {}", excuse->what(), text), excuse->culprit()};
}

void blame_departure(const Roster& roster, int peer, std::string_view call) {
  const Mesh& mesh = roster.runtime.mesh;
  const std::string_view how =
      mesh.is_gone(peer) ? mesh.members[peer].link->gone() : "destroyed its communicator";
  throw accuse(roster, ErrorCode::peer_failed, peer,
               fmt::format("{}, but is needed by rank {} in {} of group {}", how,
                           roster.world_rank(), call, roster.name));
}

}  // namespace ringfold::detail
