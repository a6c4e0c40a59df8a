// A thread block's own memory, and how it begins and ends its part in a launch.
#pragma once

#include <cuda/atomic>

#include "cuda/kernels/code.hpp"
#include "cuda/kernels/reduce_job.hpp"

namespace ringfold::detail::device {

inline constexpr auto kRelaxed = cuda::std::memory_order_relaxed;
inline constexpr auto kAcquire = cuda::std::memory_order_acquire;
inline constexpr auto kRelease = cuda::std::memory_order_release;
inline constexpr auto kAcquireRelease = cuda::std::memory_order_acq_rel;

// A word that is loaded and stored while others may be using it.
template <typename Word>
__device__ __forceinline__ auto flag(Word& word) {
  return cuda::atomic_ref<Word, cuda::thread_scope_system>(word);
}

// For a read-modify-write, which only ever concerns this device.
template <typename Word>
__device__ __forceinline__ auto local(Word& word) {
  return cuda::atomic_ref<Word, cuda::thread_scope_device>(word);
}

// Relaxed. Unlike local(), it does not hold the thread up until its result is used.
__device__ __forceinline__ std::uint64_t add_to(std::uint64_t& word, std::uint64_t amount) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(&word), amount);
}

inline constexpr std::uint32_t kDeskBytes = 10 << 10;

struct Shared {
  // The small messages of a step, unpacked, and after them its result, to be packed.
  alignas(16) std::byte unpacked[kSmallBytesOfAllRanks];
  // Ports, code and cursors, as far as they fit. A step then waits for no load but its flags.
  alignas(16) std::byte desk[kDeskBytes];
  const std::byte* sources[kMaxRanks];
  std::byte* destinations[kMaxRanks];
  ReduceJob job;
  // Of the step that is being taken, whose cursor meanwhile moves on.
  Hop hop;

  std::uint64_t call_number;
  std::uint64_t sent_bytes;

  // See Watch.
  std::uint32_t awaited[kMaxRanks / 32];
  std::uint64_t call[3];
  std::uint64_t published_awaited[kMaxRanks / 64];
  std::uint64_t published_waiting;
};

// The jobs that take one thread go to different warps, so that they run side by side: receiving
// counts threads from the first, sending from the last, listing a job's buffers from a quarter of
// the way, and the clerk is in the middle.
__device__ __forceinline__ std::uint32_t from_quarter() {
  const std::uint32_t quarter = blockDim.x / 4;
  return threadIdx.x - quarter + (threadIdx.x < quarter ? blockDim.x : 0);
}
__device__ __forceinline__ std::uint32_t from_last_thread() { return blockDim.x - 1 - threadIdx.x; }
__device__ __forceinline__ bool is_clerk() { return threadIdx.x == blockDim.x / 2; }

template <typename Item>
__device__ __forceinline__ void copy_items(Item* to, const Item* from, std::uint32_t count,
                                           std::uint32_t thread = threadIdx.x) {
#pragma unroll 1
  for (std::uint32_t i = thread; i < count; i += blockDim.x) to[i] = from[i];
}

// Stops the group's kernels. True if it falls to the caller to fill in this block's fault.
__device__ __forceinline__ bool claim_fault(Ledger& ledger) {
  const std::uint64_t mine = std::uint64_t{1} << blockIdx.x;
  return (local(ledger.stopped).fetch_or(mine, kRelaxed) & mine) == 0;
}

// For one thread. Sets `blocks` in the gate, and is false if another launch holds it.
__device__ __forceinline__ bool pass_gate(Ledger& ledger, Status& status, std::uint32_t serial,
                                          std::uint32_t blocks) {
  const std::uint64_t found =
      local(ledger.gate).fetch_or(std::uint64_t{serial} << 32 | blocks, kAcquire);
  if (found == 0 || (found >> 32 == serial && (found & blocks) == 0)) return true;
  if (claim_fault(ledger)) {
    flag(status.blocks[blockIdx.x].fault)
        .store(static_cast<std::uint64_t>(Fault::overlap), kRelease);
  }
  return false;
}

// Every thread has an equal copy, and all of them make every call.
class Block {
 public:
  __device__ __forceinline__ Block(const Setting& launched, Shared& memory)
      : setting(launched), shared(memory) {
    ports = take<Port>(setting.port_count);
    if (ports == nullptr) ports = own_ports();
  }

  // Shared memory if it is left, or null.
  template <typename Item>
  __device__ __forceinline__ Item* take(std::uint32_t count) {
    if (room_for<Item>(count) > kDeskBytes - desk_used_) return nullptr;
    auto* const items = reinterpret_cast<Item*>(shared.desk + desk_used_);
    desk_used_ += room_for<Item>(count);
    return items;
  }

  // Shared memory if it is left, or device memory, which must not be touched before enter().
  template <typename Item>
  __device__ __forceinline__ Item* take_anywhere(std::uint32_t count) {
    if (Item* const items = take<Item>(count)) return items;
    std::byte* const own = setting.overflow + std::size_t{blockIdx.x} * setting.overflow_bytes;
    auto* const items = reinterpret_cast<Item*>(own + overflow_used_);
    overflow_used_ += room_for<Item>(count);
    return items;
  }

  // The words, in shared memory if they fit. They can be read after the next barrier.
  __device__ __forceinline__ const std::uint64_t* keep_near(const std::uint64_t* words,
                                                            std::uint32_t count) {
    auto* const near = take<std::uint64_t>(count);
    if (near == nullptr) return words;
    copy_items(near, words, count);
    return near;
  }

  // False if another launch is running, whose memory this one must leave alone.
  __device__ __forceinline__ bool enter() const {
    bool refused = false;
    if (from_last_thread() == 0) {
      refused = !pass_gate(*setting.ledger, *setting.status, setting.serial, 1U << blockIdx.x);
      shared.sent_bytes = 0;
      shared.published_waiting = 0;
      for (std::uint32_t& ranks : shared.awaited) ranks = 0;
    }
    return __syncthreads_or(refused) == 0;
  }

  // Fetches what earlier launches left, and is a barrier. False if the group has stopped.
  __device__ __forceinline__ bool resume() const {
    bool stopped = false;
    if (from_last_thread() == 0) {
      stopped = flag(setting.ledger->stopped).load(kRelaxed) != 0;
      shared.call_number = flag(setting.ledger->collectives).load(kRelaxed) + 1;
    }
    if (ports != own_ports()) copy_items(ports, own_ports(), setting.port_count, from_quarter());
    return __syncthreads_or(stopped) == 0;
  }

  // Follows a barrier.
  __device__ __forceinline__ void suspend() const {
    if (ports != own_ports()) copy_items(own_ports(), ports, setting.port_count);
    __syncthreads();
  }

  // The last block out tells the host, and opens the gate.
  __device__ __forceinline__ void leave() const {
    if (threadIdx.x != 0) return;
    Ledger& ledger = *setting.ledger;
    Status& status = *setting.status;
    add_to(ledger.sent_bytes, shared.sent_bytes);
    const std::uint32_t share = blockIdx.x == 0 ? kMaxBlocks + 1 - gridDim.x : 1;
    std::uint64_t earlier = 0;
    // A lone block is the last, and has nothing to learn from others.
    if (gridDim.x == 1) {
      earlier = add_to(ledger.departures, share);
    } else {
      earlier = local(ledger.departures).fetch_add(share, kAcquireRelease);
      if ((earlier + share) % kMaxBlocks >= share) return;
    }

    const bool stopped = flag(ledger.stopped).load(kRelaxed) != 0;
    const std::uint64_t collectives = flag(ledger.collectives).load(kRelaxed);
    const std::uint64_t calls = flag(ledger.calls).load(kRelaxed) + setting.calls;
    const std::uint64_t sent = flag(ledger.sent_bytes).load(kRelaxed);
    const std::uint64_t bound = flag(ledger.bound_bytes).load(kRelaxed) + setting.bound_bytes;
    if (!stopped) {
      flag(ledger.collectives).store(collectives + setting.collectives, kRelaxed);
      flag(ledger.calls).store(calls, kRelaxed);
      flag(ledger.bound_bytes).store(bound, kRelaxed);
      flag(status.calls).store(calls, kRelaxed);
      flag(status.sent_bytes).store(sent, kRelaxed);
      flag(status.bound_bytes).store(bound, kRelaxed);
    }
    const std::uint64_t ended = (earlier + share) / kMaxBlocks;
    // The proxy stops at this, so it must see the last credits first. The fence takes 0.7 us.
    if (setting.proxied) {
      flag(status.ended).store(ended, kRelease);
    } else {
      flag(status.ended).store(ended, kRelaxed);
    }
    local(ledger.gate).exchange(0, kRelease);
  }

  const Setting& setting;
  Shared& shared;
  Port* ports;

 private:
  template <typename Item>
  __device__ __forceinline__ static std::uint32_t room_for(std::uint32_t count) {
    return (count * static_cast<std::uint32_t>(sizeof(Item)) + 15) & ~15U;
  }

  __device__ __forceinline__ Port* own_ports() const {
    return setting.ports + std::size_t{blockIdx.x} * setting.port_count;
  }

  std::uint32_t desk_used_ = 0;
  std::uint32_t overflow_used_ = 0;
};

}  // namespace ringfold::detail::device
