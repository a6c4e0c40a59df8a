#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/runtime/runtime.hpp"

namespace ringfold::detail::device {

// Makes a group's launches run one at a time and in the order of their calls, on whatever streams,
// and whether they are launched at once or by a graph. Belongs to the current device.
class Sequencer {
 public:
  // `announce` may be empty.
  explicit Sequencer(std::function<void()> announce);

  // The three parts of a launch, in order. What is enqueued between begin() and end() follows all
  // earlier launches. Only begin() throws invalid_argument, and it has then enqueued nothing.
  void begin(cudaStream_t stream, const std::shared_ptr<void>& resources);
  void announce();
  void end();

  // Success, cudaErrorNotReady, or how the device has failed. From any thread.
  cudaError_t query() const noexcept;
  bool ever_captured() const { return ever_captured_; }
  int device() const { return device_; }

 private:
  // What a graph keeps alive.
  struct Keepsake {
    std::shared_ptr<void> resources;
    std::function<void()> announce;
  };

  struct Capture {
    unsigned long long id;
    // Marks its latest launch.
    OwnedEvent latest;
    // Expires with its graph.
    std::weak_ptr<Keepsake> keepsake;
  };

  void begin_at_once();
  void begin_in_graph(unsigned long long id, cudaGraph_t graph,
                      const std::shared_ptr<void>& resources);

  int device_ = 0;
  std::function<void()> announce_;
  // Follows the latest launch. Graphs wait for it and record it too, when they run.
  OwnedEvent latest_;
  // A stream's address may be reused, but not its id.
  std::optional<unsigned long long> latest_stream_;
  // A graph may have run at any time since.
  bool ever_captured_ = false;
  std::vector<Capture> captures_;

  // Of the launch in progress. The last two are null unless it is being captured.
  cudaStream_t stream_ = nullptr;
  cudaEvent_t captured_ = nullptr;
  Keepsake* keepsake_ = nullptr;
};

}  // namespace ringfold::detail::device
