// What a group's kernels and its host tell each other, in pinned host memory that starts zeroed.
// Each word has one writer, and is loaded and stored atomically, at system scope.
#pragma once

#include <cstdint>

#include "device/mailbox.hpp"

namespace ringfold::detail::device {

enum class Fault : std::uint64_t {
  none,
  // A message's envelope or size is not what the block expected.
  mismatch,
  // Two of the group's kernels ran at once.
  overlap,
};

// Written by one block.
struct alignas(128) BlockStatus {
  // 0 unless the block has been kept waiting for a while. Then the high half numbers the wait and
  // is never 0, and the low half grows, by release stores, each time that the block has again found
  // all of `awaited` lacking. Each half wraps by itself. The three fields below change only while
  // this is 0.
  std::uint64_t waiting;
  // A bit for each rank whose message or credit is lacking.
  std::uint64_t awaited[kMaxRanks / 64];
  // The envelope of the call, with its number; in an exchange, that of a message being waited for.
  std::uint64_t call[3];
  std::uint64_t timeout_ms;

  // Set once, by a release store after the fields below.
  std::uint64_t fault;
  std::uint64_t peer;
  std::uint64_t expected[3];
  std::uint64_t received[3];
};

struct Status {
  // Set by the host. Every wait on the device watches it, and ends its kernel; one that hardly
  // waits may still succeed. Once a kernel has seen it, or a fault, later ones move no data.
  alignas(128) std::uint64_t abort;

  // Launches that have ended, well or not. A release store, if the group has a proxy.
  alignas(128) std::uint64_t ended;
  // Over the launches that succeeded. Sent bytes are counted as they are written for a peer.
  std::uint64_t calls;
  std::uint64_t sent_bytes;
  std::uint64_t bound_bytes;

  BlockStatus blocks[kMaxBlocks];
};

}  // namespace ringfold::detail::device
