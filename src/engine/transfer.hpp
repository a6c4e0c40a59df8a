#pragma once

#include <optional>
#include <vector>

#include "engine/health/flight_recorder.hpp"
#include "engine/health/label.hpp"
#include "engine/operation.hpp"
#include "engine/stall.hpp"

namespace ringfold::detail {

// A send or a receive whose arguments have been checked.
struct TransferArguments {
  bool sends = false;
  // In the group's numbering. A receive's peer, tag and count become its message's once it has one.
  int peer = 0;
  Label label;
  // A send only reads it.
  std::byte* data = nullptr;
  std::chrono::milliseconds timeout{};
};

// One on its way, in host memory.
struct Transfer : Operation, TransferArguments {
  Transfer(Group& on, const TransferArguments& arguments)
      : Operation(Kind::transfer, &on, &result), TransferArguments(arguments) {}

  CallReport result;
  FlightRecorder::TransferToken token;
  // Why a receive could not take its message. Unlike other errors it does not end the group.
  std::optional<Error> refusal;

  // The rest is the postbox's.
  // It has met its other half, and must be seen through. A small send never learns of that.
  bool matched = false;
  // It ended without moving anything.
  bool withdrawn = false;
  // Its place among the unfinished transfers, while it is one.
  std::optional<std::size_t> place;
  // Names a send that waits for its receive.
  std::uint64_t offer = 0;
  std::size_t moved_bytes = 0;
  Stall stall;
  // Its request was dropped, so it sends this copy and nobody waits for it.
  bool detached = false;
  std::vector<std::byte> copy;
};

}  // namespace ringfold::detail
