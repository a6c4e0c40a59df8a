// What the engine needs of the CUDA module, which is loaded on demand. The two come from one build.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "device/launch.hpp"
#include "device/mailbox.hpp"
#include "device/status.hpp"

namespace ringfold::detail::device {

// How a pair of ranks is linked, best first.
enum class Path : std::uint8_t {
  // Kernels store into each other's device memory.
  peer,
  // They store into pinned host memory that both have mapped.
  staged,
  // The proxy carries their messages over the host's transport.
  proxied,
};

// Collective. Runs `contribute` and returns what it gave on each rank. If it threw on any rank, all
// ranks throw that error, which then blames that rank, and they can gather again.
using Gather = std::function<std::vector<std::string>(const std::function<std::string()>&)>;

struct Setup {
  // As this process numbers devices, or kCurrentDevice.
  int device = 0;
  int rank = 0;
  // By member: its rank in the world, for messages, and a number that is equal within a host.
  std::vector<int> world_ranks;
  std::vector<int> hosts;
  // A pair for which no path from the best to the worst works is an error.
  Path best = Path::peer;
  Path worst = Path::proxied;
  Log log;
  // Valid until Backend::connect() returns.
  Gather gather;
  // If this rank has a proxied wire: to be called before each launch, and by each launch of a
  // replayed graph. It does not block or throw, and is safe for as long as a copy of it lives.
  std::function<void()> announce_launch;
};

// What all ranks agree on.
struct Topology {
  // All ranks, along the best links; in rank order where that is as good as any.
  std::vector<int> ring;
  // Between any two ranks, and between any two of one host.
  Path slowest = Path::peer;
  Path slowest_local = Path::peer;
  // Backend::connect() may shrink it, to keep the wires within their memory budget.
  Geometry geometry;
};

// One rank's device, as one group uses it. No function leaves the thread's current device changed.
class Backend {
 public:
  // Gives up all that the device holds, without waiting for any peer or for another group's kernel.
  virtual ~Backend() = default;

  virtual int device() const = 0;
  virtual const Topology& topology() const = 0;
  // To any other rank; both ends agree.
  virtual Path path_to(int peer) const = 0;

  // Collective, and called once, before all that follows. Makes the wires that the routines use,
  // and one for transfers to every peer; loads the routines and the kernels. Succeeds on all ranks
  // or throws on all, after which the Backend can only be destroyed.
  virtual void connect(std::span<const Routine> routines) = 0;

  virtual Status& status() = 0;
  // With the host's addresses.
  virtual std::span<const Wire> proxied_wires() const = 0;

  // Both throw invalid_argument, naming the buffer and where it lies, unless the kernels, or the
  // host, can address it. From any thread. A `stream` that is capturing may use its graph's memory.
  virtual void require_device_memory(std::string_view name, const void* data,
                                     Stream stream = nullptr) const = 0;
  virtual void require_host_memory(std::string_view name, const void* data) const = 0;

  // Both enqueue, behind all earlier launches on whatever stream, and never wait for the device.
  // One thread at a time. They throw invalid_argument only if they have enqueued nothing.
  virtual void launch(const Launch& launch) = 0;
  virtual void launch(const Batch& batch) = 0;
  // If a launch was ever captured, enqueues a step of the device's own count of collectives, which
  // graphs see too, and returns true. As a launch, but on no stream of the caller's.
  virtual bool skip_collective() = 0;

  // Whether all that was enqueued has ended, or never will because the device has failed.
  virtual bool drained() noexcept = 0;
  // Throws if the device has failed, which ends its kernels without a word from them. From any
  // thread, even during a launch or a capture.
  virtual void check_device() const = 0;
};

// The module exports one of these, as kModuleSymbol.
struct Module {
  const char* version;
  // Collective: finds each rank's device, and proves the paths between them. Succeeds on all ranks
  // or throws on all.
  std::unique_ptr<Backend> (*open)(const Setup& setup);
  // The devices that this process sees, in a line. Throws if there are none, saying why.
  std::string (*describe)();
};

inline constexpr const char* kModuleSymbol = "ringfold_device_module";

}  // namespace ringfold::detail::device
