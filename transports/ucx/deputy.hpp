// A thread that drives UCX while the engine is away.
//
// UCX answers a peer only from inside its progress call. Without this thread, a peer could not
// connect, learn that its message has arrived, or take back lent memory until this rank's program
// next called the library. While the engine is at work the thread only glances at a counter.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/descriptor.hpp"

namespace ringfold::detail::ucx {

class Deputy {
 public:
  // What to do after a round of work.
  enum class Next {
    work,
    // Sleep until the descriptor is readable.
    watch,
    // Likewise, and then leave the engine a moment to come first.
    defer,
  };

  Deputy();
  ~Deputy() { stop(); }

  // `work` runs under the lock.
  void start(int descriptor, std::function<Next()> work);
  void stop() noexcept;

  // The engine holds this whenever it is in the transport.
  void lock();
  void unlock() { mutex_.unlock(); }

  // Under the lock: the engine is driving UCX itself.
  void note_engine() {
    rounds_.store(rounds_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

 private:
  void run();
  Next work_once();
  void recall();
  // Returns false if the thread was recalled.
  bool wait(int descriptor, int milliseconds);

  std::mutex mutex_;
  Descriptor alarm_;
  int descriptor_ = -1;
  std::function<Next()> work_;
  std::atomic<unsigned> rounds_ = 0;
  std::atomic<bool> on_duty_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace ringfold::detail::ucx
