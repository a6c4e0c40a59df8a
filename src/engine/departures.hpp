// Ranks that have died or left, and failures that others have told of. Ranks are world ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/clock.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail {

class Roster;

// Later than any call.
inline constexpr std::uint64_t kNoCall = ~std::uint64_t{0};

// The group's failure as another rank has told it.
struct ToldFailure : Error {
  ToldFailure(const Error& error, std::uint64_t first_harmed)
      : Error(error), from_call(first_harmed) {}

  std::uint64_t from_call;
};

// Throws a ToldFailure if there is one that harms this collective call. One that the failed rank
// had finished can still finish here.
void heed_failures(const Roster& roster, std::uint64_t call);

// Throws a ToldFailure for this collective call if a later one has timed out on a rank that it
// awaits. Waiting on would keep this rank from shrinking with the others.
void heed_timeouts(const Roster& roster, std::uint64_t call, std::span<const int> awaited);

// Its link is gone, or it has destroyed its communicator and its last messages have had time to
// come.
bool has_left(const Roster& roster, int peer, Deadline now);

// A member that destroyed its communicator without making this collective call.
std::optional<int> find_deserter(const Roster& roster, std::uint64_t call);

// A member whose link has gone with no word of how far it had come, unless another has
// finished this collective call.
std::optional<int> find_vanished(const Roster& roster, std::uint64_t call);

// `deed` follows "rank N (on host)". If that rank had just failed, the blame passes to the cause.
Error accuse(const Roster& roster, ErrorCode code, int peer, std::string_view deed);

// `call` is such as "call 3 (all_reduce)".
[[noreturn]] void blame_departure(const Roster& roster, int peer, std::string_view call);

}  // namespace ringfold::detail
