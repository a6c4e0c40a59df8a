// What ranks tell each other beside their calls, and its form on the wire. All ranks here are world
// ranks, except in a ballot.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/executor/signature.hpp"
#include "engine/health/ballot.hpp"
#include "engine/mesh/group_id.hpp"
#include "ringfold/error.hpp"

namespace ringfold::detail {

// Longer texts and lists are cut by the sender, and refused by the reader.
inline constexpr std::size_t kLongestBulletinText = 2048;
inline constexpr std::size_t kMostReportedCalls = 64;
inline constexpr std::size_t kMostReportedWaits = 16;
inline constexpr std::size_t kMostReportedPeers = 1024;

// A group has failed on the sender.
struct Failure {
  GroupId group = 0;
  // Calls before this one are unharmed.
  std::uint64_t from_call = 0;
  Error error;
};

// The last thing that the sender did was to fail, in whatever group, for this reason. If it is
// missed next, that is the likely cause. An empty one takes the last back.
struct Excuse {
  std::optional<Error> error;
};

// The sender has destroyed its communicator.
struct Farewell {
  enum class After : std::uint8_t { success, failure, shrinking };

  GroupId group = 0;
  std::uint64_t last_finished = 0;
  After after = After::success;
};

// Asks what a rank is doing.
struct Question {
  GroupId group = 0;
};

// A rank's last collectives on a group, oldest first, and then those that its device is in.
struct CallHistory {
  std::vector<Signature> calls;
  // There were no host calls before these.
  bool whole = false;
};

enum class WaitKind : std::uint8_t { transfer, host_collective, device_collective };

struct WaitReport {
  GroupId group = 0;
  WaitKind kind = WaitKind::transfer;
  // A thread or a stream of the program stands still until it ends.
  bool blocks = false;
  std::uint32_t waited_ms = 0;
  // Empty if a message from any rank will do.
  std::vector<int> peers;
  // Such as "call 3 (all_reduce) of group world".
  std::string call;
};

struct Answer {
  GroupId group = 0;
  CallHistory history;
  // In all of the rank's groups.
  std::vector<WaitReport> waits;
};

struct Vote {
  GroupId group = 0;
  // Counts the group's shrinks from 1.
  std::uint64_t round = 0;
  Ballot ballot;
};

using Bulletin = std::variant<Failure, Excuse, Farewell, Question, Answer, Vote>;

std::string encode(const Bulletin& bulletin);

// A message holds any number of bulletins, side by side. Throws if it is garbled.
std::vector<Bulletin> parse_bulletins(std::string_view message, int world_size);

}  // namespace ringfold::detail
