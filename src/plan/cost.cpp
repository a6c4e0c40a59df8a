#include "plan/cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ringfold/transport.hpp"

namespace ringfold::detail {

int ceil_log2(int count) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(count - 1)));
}

Machine typical_machine(int hosts, bool mapped) {
  constexpr LinkCosts kMapped{.latency = 300e-9, .per_message = 30e-9, .per_byte = 30e-12};
  constexpr LinkCosts kLoopback{.latency = 3e-6, .per_message = 3e-6, .per_byte = 200e-12};
  return {
      .local = mapped ? kMapped : kLoopback,
      .network = {.latency = 25e-6, .per_message = 3e-6, .per_byte = 800e-12},
      .per_reduced_byte = 15e-12,
      // Slots that stay in a core's own cache are the fastest; a socket wants few, large writes.
      .message_bytes = mapped && hosts == 1 ? std::size_t{64} << 10 : transport::kMaxMessageBytes,
      .mapped = mapped};
}

std::size_t slice_bytes(std::size_t message_bytes, int longest_run, int fan) {
  // Keeps the memory in flight from growing with the number of peers.
  constexpr std::size_t kAllPeersBytes = std::size_t{1} << 20;
  const std::size_t for_each_peer =
      std::clamp(kAllPeersBytes / std::max(fan, 1), std::size_t{4} << 10, message_bytes);
  // A slice holds whole elements.
  return std::bit_floor(std::max<std::size_t>(for_each_peer / longest_run, 8));
}

double predicted_seconds(const Work& work, const Machine& machine) {
  const LinkCosts& slowest = work.crossings > 0 ? machine.network : machine.local;
  const auto slice =
      static_cast<double>(slice_bytes(machine.message_bytes, work.longest_run, work.fan));
  const double slices = std::max(1.0, std::ceil(work.block_bytes / slice));

  const double chain = work.crossings * machine.network.latency +
                       (work.depth - work.crossings) * machine.local.latency;
  const double shared = machine.mapped && work.crossings == 0 ? work.shared_copies : 0;
  const double moved = std::max(work.sent_bytes - shared * work.block_bytes, work.received_bytes);
  const double per_slice = (work.messages - work.local_messages) * slowest.per_message +
                           work.local_messages * machine.local.per_message;
  const double rank_busy = (work.alone ? 0 : moved * machine.local.per_byte) +
                           work.reduced_bytes * machine.per_reduced_byte + slices * per_slice;
  // A lone rank's link stays full only while it carries one stream. With slices under way to
  // several peers, each connection's window and pace suit a share of the link, and the one that all
  // wait for is held up by the rest. See "On the wire" in docs/performance.md.
  constexpr double kSeveralStreams = 1.5;
  const double contention = work.alone && work.fan > 1 && slices > 1 ? kSeveralStreams : 1;
  // The network moves one slice while the rank works on another.
  const double busy = std::max(rank_busy, contention * work.host_bytes * machine.network.per_byte);
  if (work.relays == 0) {
    // Two slices are under way at a time, and each pair goes down the whole chain.
    return chain + std::max(busy, (std::ceil(slices / 2) - 1) * chain);
  }
  const double crossing_share = work.crossings / work.depth;
  const double per_byte =
      crossing_share * machine.network.per_byte + (1 - crossing_share) * machine.local.per_byte;
  return chain + busy +
         work.relays * (std::min(work.block_bytes, slice) * per_byte + slowest.per_message);
}

}  // namespace ringfold::detail
