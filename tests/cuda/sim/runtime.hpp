// The state of a process that has initialised CUDA, and the rules that many functions share. All of
// it needs the lock. A device is numbered as the process sees it, unless it is called physical.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "control.hpp"
#include "memory.hpp"
#include "objects.hpp"
#include "scheduler.hpp"

namespace ringfold::test::sim {

cudaUUID_t uuid_of(int physical_device);

class Runtime {
 public:
  explicit Runtime(const Machine& machine);
  void shut_down();
  LiveObjects live_objects() const;

  int device_count() const { return static_cast<int>(devices_.size()); }
  int physical(int device) const;
  const PeerPath& path(int from, int to) const;

  cudaStream_t create_stream(unsigned flags, int priority);
  void destroy_stream(cudaStream_t handle);
  // Also resolves the null, legacy and per-thread streams of the current device.
  std::shared_ptr<Stream> stream(cudaStream_t handle);

  // What the next operation of a stream that is not capturing must come after.
  Operations predecessors(Stream& stream);
  // Captures `work` and returns null, or submits it.
  OperationPtr enqueue(Stream& stream, Work work, std::shared_ptr<Event> external = nullptr);

  // Refuses, and spoils the captures concerned, if the capture modes forbid an unsafe call now.
  void check_unsafe_call();
  // The same for a call that waits for a whole device.
  void check_not_capturing(int device);
  // A blocking stream of the device that is capturing, which rules out its legacy stream.
  Capture* blocking_capture(int device) const;
  void end_capture(Capture& capture);

  void synchronize_implicitly(int device);
  // Loads a kernel on a device, if that is still to do.
  void load(const void* kernel, int device);
  bool launches_block() const { return launches_block_; }

  AddressSpace memory;
  Handles<cudaEvent_t, Event, cudaErrorInvalidResourceHandle> events;
  Handles<cudaGraph_t, Graph, cudaErrorInvalidValue> graphs;
  Handles<cudaGraphExec_t, GraphExec, cudaErrorInvalidValue> graph_execs;
  Handles<cudaUserObject_t, UserObject, cudaErrorInvalidValue> user_objects;
  Scheduler& scheduler() { return *scheduler_; }

 private:
  struct Device {
    int physical = 0;
    std::shared_ptr<Stream> legacy_stream;
    std::vector<std::shared_ptr<Stream>> streams;
    Operations orphans;  // the last work of blocking streams that were destroyed
    std::vector<HardwareQueue> queues;
    std::set<const void*> loaded_kernels;
  };

  std::shared_ptr<Stream> new_stream(unsigned flags, int priority);

  const Machine& machine_;
  std::vector<Device> devices_;
  Handles<cudaStream_t, Stream, cudaErrorInvalidResourceHandle> streams_;
  std::unique_ptr<Scheduler> scheduler_;
  unsigned long long last_stream_id_ = 0;
  bool launches_block_;
  bool loads_eagerly_;
};

}  // namespace ringfold::test::sim
