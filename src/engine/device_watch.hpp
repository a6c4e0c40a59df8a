#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace ringfold::detail {

class Driver;
class Group;

// The thread that stands by a context's kernels, since no caller does: it is their proxy, and it
// ends those that wait in vain. It takes the driver's baton only when a kernel needs it.
class DeviceWatch {
 public:
  // Tells the thread that the proxy has work.
  class Bell {
   public:
    void ring() noexcept;
    // Returns whether it has rung since the last wait.
    bool wait_for(std::chrono::nanoseconds longest);

   private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool rung_ = false;
  };

  explicit DeviceWatch(Driver& driver) : driver_(driver) {}
  DeviceWatch(const DeviceWatch&) = delete;
  DeviceWatch& operator=(const DeviceWatch&) = delete;
  ~DeviceWatch();

  // Starts the thread unless it runs. From any thread.
  void start();
  const std::shared_ptr<Bell>& bell() const { return bell_; }

  // For the holder of the baton.
  void add(Group& group);
  void remove(Group& group) noexcept;

 private:
  void run();

  Driver& driver_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;
  // Changed under both the baton and the mutex, so either is enough to read it.
  std::vector<Group*> groups_;
  std::thread thread_;
};

}  // namespace ringfold::detail
