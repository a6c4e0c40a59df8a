#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "engine/health/bulletin.hpp"
#include "engine/health/label.hpp"

namespace ringfold::detail {

class Trace;

// One group's last calls on this rank. It is always on, and also feeds the trace if there is one.
// For the holder of the baton, except where stated.
class FlightRecorder {
 public:
  struct Line {
    // Orders the calls of all groups.
    std::uint64_t moment = 0;
    std::string text;
  };

  struct TransferRecord {
    bool sends = false;
    // A world rank, or kAnySource.
    int peer = 0;
    Label label;
  };
  struct TransferToken {
    std::uint64_t index = 0;
    // Only if there is a trace.
    Deadline began;
  };

  // `clock` is the context's count of calls. `trace` may be null.
  FlightRecorder(const std::string& group, std::atomic<std::uint64_t>& clock, Trace* trace);

  void begin_collective(const Signature& call) {
    collectives_.add({tick(), call});
    in_flight_ = true;
    if (trace_ != nullptr) [[unlikely]] {
      began_ = Clock::now();
    }
  }
  void end_collective() {
    in_flight_ = false;
    if (trace_ != nullptr) [[unlikely]] {
      trace_collective("done");
    }
  }

  TransferToken begin_transfer(const TransferRecord& transfer);
  // `outcome` is static. The record is as the transfer ended.
  void end_transfer(const TransferToken& token, const TransferRecord& transfer,
                    std::string_view outcome) noexcept;

  // From any thread.
  void note_launch(const Signature& call) const;

  void note_event(std::string_view name, std::string_view detail) noexcept;
  void note_failure(const Error& error) noexcept;

  CallHistory history() const;
  void list(std::vector<Line>& lines) const;

 private:
  template <typename Entry, std::size_t kSize>
  struct Ring {
    void add(const Entry& entry) { entries[added++ % kSize] = entry; }
    std::uint64_t oldest() const { return added > kSize ? added - kSize : 0; }
    const Entry& operator[](std::uint64_t index) const { return entries[index % kSize]; }
    Entry& operator[](std::uint64_t index) { return entries[index % kSize]; }

    std::uint64_t added = 0;
    std::array<Entry, kSize> entries{};
  };

  struct CallEntry {
    std::uint64_t moment;
    Signature call;
  };
  struct TransferEntry {
    std::uint64_t moment;
    TransferRecord transfer;
    std::string_view outcome;
  };

  // A launch may race with the baton's holder, and then shares its moment: no locked instruction.
  std::uint64_t tick() const {
    const std::uint64_t moment = clock_.load(std::memory_order_relaxed) + 1;
    clock_.store(moment, std::memory_order_relaxed);
    return moment;
  }
  void trace_collective(std::string_view outcome) noexcept;

  const std::string& group_;
  std::atomic<std::uint64_t>& clock_;
  Trace* const trace_;
  const int track_;
  bool in_flight_ = false;
  bool failed_ = false;
  Deadline began_;
  Ring<CallEntry, 32> collectives_;
  Ring<TransferEntry, 16> transfers_;

  mutable std::mutex launches_mutex_;
  mutable Ring<CallEntry, 16> launches_;
};

}  // namespace ringfold::detail
