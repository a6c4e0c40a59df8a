#include "engine/device_monitor.hpp"

#include <algorithm>
#include <atomic>

#include "base/errors.hpp"
#include "engine/device_transfers.hpp"
#include "engine/inquest.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"

namespace ringfold::detail {
namespace {

using device::BlockStatus;

// Rounds of the proxy before other work gets its turn.
constexpr int kTurn = 32;

std::uint64_t load(std::uint64_t& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

transport::Envelope load(std::uint64_t (&words)[3]) {
  return {load(words[0]), load(words[1]), load(words[2])};
}

bool same_wait(std::uint64_t a, std::uint64_t b) { return a >> 32 == b >> 32; }

}  // namespace

DeviceMonitor::DeviceMonitor(Roster& roster, device::Backend& backend)
    : roster_(roster),
      status_(backend.status()),
      blocks_(status_.blocks, backend.topology().geometry.blocks),
      watches_(blocks_.size()) {
  if (backend.proxied_wires().empty()) return;
  proxy_.emplace(
      backend.proxied_wires(), backend.topology().geometry,
      [&](const device::Wire& wire, std::uint32_t block) {
        static_assert(kFirstProxyChannel + device::kChannels * device::kMaxBlocks <= 256);
        const int line = wire.channel * device::kMaxBlocks + static_cast<int>(block);
        const Port port = roster.port(wire.peer, kFirstProxyChannel + line);
        return device::Proxy::Route{port.channel, !port.mapped};
      });
}

bool DeviceMonitor::faulted() const {
  return std::any_of(blocks_.begin(), blocks_.end(),
                     [](BlockStatus& block) { return load(block.fault) != 0; });
}

bool DeviceMonitor::kept_waiting() const {
  return std::any_of(blocks_.begin(), blocks_.end(),
                     [](BlockStatus& block) { return load(block.waiting) != 0; });
}

bool DeviceMonitor::pump() {
  int rounds = 0;
  for (; proxy_ && rounds < kTurn; ++rounds) {
    const bool arrived = roster_.runtime.mesh.pump();
    const bool carried = proxy_->pump();
    pumped_since_inspection_ |= carried;
    if (!arrived && !carried) break;
  }
  return rounds != 0;
}

void DeviceMonitor::raise_fault() const {
  const int self = roster_.world_rank();
  for (BlockStatus& block : blocks_) {
    const auto fault = static_cast<device::Fault>(load(block.fault));
    if (fault == device::Fault::none) continue;
    if (fault == device::Fault::overlap) {
      blame(ErrorCode::mismatch, self, "ran two kernels of group {} at once", roster_.name);
    }
    const int peer = roster_.members.at(load(block.peer));
    const transport::Envelope ours = load(block.expected);
    const transport::Envelope theirs = load(block.received);
    if (!is_transfer(ours)) {
      fail_mismatch(peer, Signature(theirs), self, Signature(ours), roster_.name);
    }
    blame(ErrorCode::mismatch, peer, "sent {} where rank {} expected {}, on the device in group {}",
          describe_transfer(theirs), self, describe_transfer(ours), roster_.name);
  }
}

void DeviceMonitor::inspect(Deadline now) {
  for (std::size_t block = 0; block < blocks_.size(); ++block) {
    inspect_block(blocks_[block], watches_[block], now);
  }
  pumped_since_inspection_ = false;
}

void DeviceMonitor::inspect_block(BlockStatus& block, Watch& watch, Deadline now) {
  const std::uint64_t waiting = load(block.waiting);
  if (waiting == 0 || !same_wait(waiting, watch.judged)) {
    watch = {.judged = waiting};
    return;
  }
  // A peer may send and then leave. So the block is judged only on a look that it began after the
  // last judgement, and after the proxy's last delivery.
  if (pumped_since_inspection_) watch.judged = waiting;
  if (static_cast<std::uint32_t>(waiting - watch.judged) < 2) return;
  watch.judged = waiting;

  const std::optional<BlockWait> wait = wait_of(block, waiting);
  if (!wait) return;
  if (!is_transfer(wait->call) && watch.stall.is_long(now)) {
    compare_calls(roster_, wait->awaited, Signature(wait->call), now);
  }
  watch.stall.watch(roster_, wait->for_stall(), now);
}

std::optional<DeviceMonitor::BlockWait> DeviceMonitor::wait_of(BlockStatus& block,
                                                               std::uint64_t waiting) const {
  BlockWait wait{{}, load(block.call), std::chrono::milliseconds(load(block.timeout_ms))};
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if ((load(block.awaited[rank / 64]) >> rank % 64 & 1) != 0) {
      wait.awaited.push_back(roster_.members[rank]);
    }
  }
  if (waiting == 0 || !same_wait(load(block.waiting), waiting)) return std::nullopt;
  return wait;
}

Stall::Wait DeviceMonitor::BlockWait::for_stall() const {
  return {.kind = is_transfer(call) ? WaitKind::transfer : WaitKind::device_collective,
          .peers = awaited,
          .timeout = timeout,
          .call = [this] {
            return is_transfer(call) ? "a device transfer of " + describe_transfer(call)
                                     : describe(Signature(call));
          }};
}

// The blocks of a kernel are in one call, and wait for much the same ranks.
void DeviceMonitor::testify(Answer& answer) const {
  for (std::size_t block = 0; block < blocks_.size(); ++block) {
    BlockStatus& status = blocks_[block];
    const bool faulted = static_cast<device::Fault>(load(status.fault)) == device::Fault::mismatch;
    const std::optional<BlockWait> wait = wait_of(status, load(status.waiting));
    if (!faulted && !wait) continue;
    const transport::Envelope call = wait ? wait->call : load(status.expected);
    if (answer.group == roster_.id && !is_transfer(call)) {
      answer.history.calls.push_back(Signature(call).shared());
    }
    if (wait)
      answer.waits.push_back(watches_[block].stall.report(roster_, wait->for_stall(), true));
    return;
  }
}

void DeviceMonitor::stop() noexcept {
  std::atomic_ref(status_.abort).store(1);
  proxy_.reset();
}

}  // namespace ringfold::detail
