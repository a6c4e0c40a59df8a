#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "adapters/torch/device_lane.hpp"
#include "adapters/torch/messages.hpp"
#include "adapters/torch/sequencer.hpp"
#include "adapters/torch/startup.hpp"

namespace ringfold::pytorch {

// What stands behind a process group: it sends each call to the host or to the device.
class Group {
 public:
  struct Manner {
    bool async;
    // Negative for the group's own.
    std::chrono::milliseconds timeout;
  };

  Group(Context context, Communicator communicator, Timeout timeout);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  // Both throw once the group is closed, and in a forked child.
  Context context() const;
  Communicator communicator() const;
  std::uint64_t sequence() const { return sequence_; }
  Timeout timeout() const;
  void set_timeout(Timeout timeout);

  // `make_job` throws if the arguments are bad. A call that is not async throws its own error.
  WorkPtr collective(c10::function_ref<Job()> make_job, Manner manner);
  // It also waits for what the device has been given.
  WorkPtr barrier(Manner manner);
  // Null for a device's message within a batch.
  WorkPtr message(const Message& message);

  // The work at the end stands for all calls since the beginning.
  void begin_batch();
  WorkPtr end_batch();

  // Collective. Otherwise the first call on a device does it.
  void prepare(c10::Device device) {
    lane_for(device);
    prepared_ = true;
  }

  // Throws the library's error, if the group has failed on the host or on a device.
  void check() const;
  Statistics statistics() const;

  void abort(std::string_view reason);
  void abort_lanes(std::string_view reason);
  // Waits for all collectives, and throws if one has failed on the device.
  void drain();
  // Gives unfinished collectives on the host a while, and then aborts them.
  void close();

 private:
  struct Batch {
    std::thread::id owner;
    std::vector<WorkPtr> works;
    std::vector<Message> device_messages;
    Tensors device_outputs;
    std::optional<c10::Device> device;
  };
  using LanePtr = std::shared_ptr<DeviceLane>;
  static constexpr int kWholeGroup = -1;

  void check_process() const;
  bool in_batch() const { return batch_ && batch_->owner == std::this_thread::get_id(); }
  void skip_turn();
  Ticket ticket() const { return {seat_.rank, sequence_}; }
  CallOptions options_for(std::chrono::milliseconds timeout) const;
  std::optional<c10::Device> device_of(const Job& job) const;
  void check_device(c10::Device device) const;
  LanePtr lane_for(c10::Device device, int peer = kWholeGroup);
  std::vector<LanePtr> all_lanes() const;

  const Seat seat_;
  const Birthplace birthplace_;
  std::shared_ptr<Sequencer> sequencer_;
  std::atomic<std::uint64_t> sequence_{0};
  std::atomic<bool> prepared_{false};
  // Held while a lane is made, which waits for other ranks.
  std::recursive_mutex preparing_;

  mutable std::mutex mutex_;
  std::optional<Context> context_;
  Timeout timeout_;
  std::uint64_t refusals_ = 0;
  // By peer. Without prepare(), a lone message has a lane of two, since making one needs all its
  // ranks.
  std::map<int, LanePtr> lanes_;
  std::optional<Batch> batch_;
};

}  // namespace ringfold::pytorch
