#pragma once

#include <functional>
#include <memory>
#include <span>

#include "device/launch.hpp"
#include "device/mailbox.hpp"
#include "device/occupant.hpp"
#include "device/status.hpp"

namespace ringfold::detail::device {

// The most that a launch can have on a device.
struct KernelLimits {
  int threads = 0;
  int resident_blocks = 0;
};

// Loads every kernel on the current device. A kernel that is loaded only at its first launch may
// wait for a running one, which waits for it.
KernelLimits load_kernels();

// Runs a group's plans on the current device, as one launch a call.
class Executor final : public Occupant {
 public:
  struct Setup {
    int rank = 0;
    int ranks = 1;
    Geometry geometry;
    // With the device's addresses.
    std::span<const Wire> wires;
    std::span<const Routine> routines;
    Status* status = nullptr;
    // Empty if no wire is proxied. See device::Setup.
    std::function<void()> announce_launch;
  };

  // Allocates all that it will need. Destroying it frees that, so its launches must have ended.
  explicit Executor(const Setup& setup);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() override;

  // As those of Backend. A graph that captures the launch holds a copy of `resources` for as long
  // as it could run, and lets go of it on a thread that must not call CUDA.
  void launch(const Launch& launch, const std::shared_ptr<void>& resources);
  void launch(const Batch& batch, const std::shared_ptr<void>& resources);
  bool skip_collective();
  bool drained() noexcept override;
  void check_device() const;

 private:
  struct State;

  void run(const Batch& batch, const std::shared_ptr<void>& resources, bool skips);

  std::unique_ptr<State> state_;
};

}  // namespace ringfold::detail::device
