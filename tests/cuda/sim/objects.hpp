// What the runtime's handles stand for.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "errors.hpp"
#include "scheduler.hpp"

namespace ringfold::test::sim {

struct Event;
using NodeSet = std::set<std::size_t>;

struct Graph {
  struct Node {
    Work work;
    NodeSet after;
    std::shared_ptr<Event> event;  // recorded or awaited as an external event
  };

  std::vector<Node> nodes;  // each after those it depends on
  std::vector<std::shared_ptr<void>> user_objects;
};

struct GraphExec {
  Graph graph;
  OperationPtr last_launch;
};

struct Capture {
  unsigned long long id = 0;
  cudaStreamCaptureMode mode{};
  std::thread::id thread;
  unsigned long long origin = 0;  // a stream's id
  cudaGraph_t graph = nullptr;
  bool invalidated = false;
  bool ended = false;

  // A refusal that also spoils the capture.
  [[noreturn]] void invalidate(cudaError_t error) {
    invalidated = true;
    throw Refusal{error};
  }
};

struct Stream {
  unsigned long long id = 0;
  int device = 0;
  unsigned flags = 0;
  int priority = 0;
  bool legacy = false;
  HardwareQueue* queue = nullptr;
  Operations frontier;  // what the next operation comes after
  std::shared_ptr<Capture> capture;
  NodeSet captured_frontier;

  bool blocking() const { return (flags & cudaStreamNonBlocking) == 0; }
};

struct Event {
  int device = 0;
  unsigned flags = 0;
  OperationPtr recorded;
  std::shared_ptr<Capture> capture;  // if it was last recorded in one
  NodeSet captured_frontier;
};

struct UserObject {
  std::weak_ptr<void> reference;  // the last owner to go queues the destructor
  std::shared_ptr<void> held;     // for the `count` references that no graph owns
  unsigned count = 0;
};

// No handle is ever given out twice, so one that was destroyed is always refused.
inline std::uintptr_t last_handle = 0x1000;

template <class Handle, class Object, cudaError_t kUnknown>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(last_handle += 16);
    objects_[handle] = std::move(object);
    return handle;
  }
  Handle add(Object object) { return add(std::make_shared<Object>(std::move(object))); }
  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), kUnknown);
    return found->second;
  }
  void remove(Handle handle) { require(objects_.erase(handle) == 1, kUnknown); }
  void clear() { objects_.clear(); }
  std::size_t size() const { return objects_.size(); }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace ringfold::test::sim
