#pragma once

#include "cuda/kernels/block.cuh"

namespace ringfold::detail::device {

// The one way to spin. A block works in rounds, in each of which it tries all that it could do.
// Every so many rounds it looks for an abort, and tells the host whom it is waiting for. Every
// thread has an equal copy.
class Watch {
 public:
  __device__ __forceinline__ explicit Watch(const Block& block) : block_(block) {}

  // For the thread that found a peer's message or credit lacking, before a barrier of the round.
  __device__ __forceinline__ void miss(std::uint32_t peer) const {
    if (!reports()) return;
    local(block_.shared.awaited[peer / 32]).fetch_or(1U << peer % 32, kRelaxed);
  }

  // Gives the envelope for BlockStatus::call.
  __device__ __forceinline__ void name(std::uint64_t number, std::uint64_t count,
                                       std::uint64_t kind) const {
    if (!is_watcher()) return;
    block_.shared.call[0] = number;
    block_.shared.call[1] = count;
    block_.shared.call[2] = kind;
  }

  // For all threads, after a round that had a barrier. False if the block must stop.
  __device__ __forceinline__ bool end_round(bool moved) {
    const bool reporting = reports();
    const std::uint32_t idle = idle_rounds_;
    ++round_;
    idle_rounds_ = moved ? 0 : idle + (idle < kRoundsPerReport ? 1 : 0);
    bool stop = false;
    if (is_watcher()) {
      if (moved) withdraw();
      if (reporting) stop = report(idle_rounds_ == kRoundsPerReport);
      if (!moved) __nanosleep(idle < kRoundsPerReport ? 0 : kNapNanoseconds);
    }
    return !reporting || __syncthreads_or(stop) == 0;
  }

  __device__ __forceinline__ void end() const {
    if (is_watcher()) withdraw();
  }

 private:
  // A round takes about one load from the L2 cache, and a report a few trips over the bus.
  static constexpr std::uint32_t kRoundsPerReport = 64;
  static constexpr std::uint32_t kNapNanoseconds = 500;

  // The warp that has the least to do in a step.
  __device__ __forceinline__ static bool is_watcher() { return from_quarter() == 0; }

  __device__ __forceinline__ bool reports() const {
    return round_ % kRoundsPerReport == kRoundsPerReport - 1;
  }

  __device__ __forceinline__ BlockStatus& status() const {
    return block_.setting.status->blocks[blockIdx.x];
  }

  __device__ __forceinline__ void withdraw() const {
    if (block_.shared.published_waiting == 0) return;
    block_.shared.published_waiting = 0;
    flag(status().waiting).store(0, kRelaxed);
  }

  // True if the block must stop.
  __device__ __forceinline__ bool report(bool kept_waiting) const {
    Shared& shared = block_.shared;
    Ledger& ledger = *block_.setting.ledger;
    if (flag(block_.setting.status->abort).load(kRelaxed) != 0) {
      local(ledger.stopped).fetch_or(Ledger::kAborted, kRelaxed);
      return true;
    }
    if (flag(ledger.stopped).load(kRelaxed) != 0) return true;

#pragma unroll 1
    for (std::size_t i = 0; i < kMaxRanks / 64; ++i) {
      const std::uint64_t ranks =
          std::uint64_t{shared.awaited[2 * i + 1]} << 32 | shared.awaited[2 * i];
      shared.awaited[2 * i] = shared.awaited[2 * i + 1] = 0;
      if (shared.published_waiting != 0 && ranks != shared.published_awaited[i]) withdraw();
      shared.published_awaited[i] = ranks;
    }
    if (!kept_waiting) return false;
    if (shared.published_waiting == 0) describe_wait();
    // A carry would make it another wait, whose timeout starts afresh.
    const auto looks = static_cast<std::uint32_t>(shared.published_waiting + 1);
    shared.published_waiting = shared.published_waiting >> 32 << 32 | looks;
    flag(status().waiting).store(shared.published_waiting, kRelease);
    return false;
  }

  // These are release stores so that a host that reads one of them also finds `waiting` changed.
  __device__ __forceinline__ void describe_wait() const {
    Shared& shared = block_.shared;
#pragma unroll 1
    for (int i = 0; i < kMaxRanks / 64; ++i) {
      flag(status().awaited[i]).store(shared.published_awaited[i], kRelease);
    }
#pragma unroll 1
    for (int i = 0; i < 3; ++i) flag(status().call[i]).store(shared.call[i], kRelease);
    flag(status().timeout_ms).store(block_.setting.timeout_ms, kRelease);
    std::uint32_t& number = block_.setting.ledger->waits[blockIdx.x];
    number = number + 1 == 0 ? 1 : number + 1;
    shared.published_waiting = std::uint64_t{number} << 32 | kFirstCount;
  }

  const Block& block_;
  // It wraps after the first report.
  std::uint32_t round_ = 0 - kRoundsPerReport;
  // In a row, up to kRoundsPerReport.
  std::uint32_t idle_rounds_ = 0;
};

}  // namespace ringfold::detail::device
