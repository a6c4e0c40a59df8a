#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "device/backend.hpp"
#include "engine/executor/selector.hpp"
#include "engine/operation.hpp"

namespace ringfold::detail {

class Roster;
struct Settings;
struct TransferArguments;

// Loads the CUDA module. Throws `unsupported`, saying why, if there is none that fits.
const device::Module& device_module(const Settings& settings);

// Takes a group's device calls from checked arguments to a launch. From any thread.
class DeviceRunner {
 public:
  // Collective: succeeds on all ranks or throws on all.
  DeviceRunner(const Roster& roster, int device, const device::Gather& gather);

  device::Backend& backend() const { return *backend_; }

  // Both throw invalid_argument only if they have enqueued nothing.
  CallReport enqueue(const Call& call, Stream stream);
  CallReport enqueue(std::span<const TransferArguments> transfers, Stream stream);

  // A device call's number is the sum of a count in its arguments and one on the device. A graph
  // freezes the first, so from the first capture on, a refused call is added to the second.
  void count_refusal();

  // A kernel that needs the proxy is running, or is about to.
  bool needs_proxy() const;

 private:
  void connect();

  const Roster& roster_;
  // Shared with graphs, which may outlive the group.
  std::shared_ptr<std::atomic<std::uint64_t>> announced_;
  std::unique_ptr<device::Backend> backend_;
  std::string_view transports_;
  // By collective, algorithm and root.
  std::map<std::array<int, 3>, int> routines_;

  std::mutex mutex_;
  std::optional<Selector> selector_;
  std::uint64_t refusals_on_device_ = 0;
};

}  // namespace ringfold::detail
