// Where one rank's buffers lie, and how its calls are run and timed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfold/context.hpp"

namespace ringfold::cli {

// The same bytes, as calls and as the host address them.
struct Memory {
  void* data = nullptr;
  void* mirror = nullptr;
};

// One thread uses a device. Ranks that share a GPU could wait for each other for ever if one of
// them allocated or freed while another's kernel runs, so memory lives as long as its device, and
// calls are made only inside run().
class Device {
 public:
  virtual ~Device() = default;

  // For CallOptions.
  virtual std::optional<Stream> stream() const = 0;

  virtual Memory allocate(const Context& context, std::uint64_t bytes) = 0;
  // From the mirror, and to it.
  virtual void upload(Memory memory, std::size_t bytes) = 0;
  virtual void download(Memory memory, std::size_t bytes) = 0;

  // Collective. Once all ranks are ready, has the work of `calls` done `times` times. Returns the
  // microseconds that it took, or throws the group's error.
  virtual double run(Communicator& group, const std::function<void()>& calls, int times) = 0;
};

std::unique_ptr<Device> open_cpu(bool from_allocator);

struct Gpu {
  std::string name;
  std::string uuid;
  // As the process numbers its GPUs, and how many it sees.
  int index = 0;
  int visible = 0;
  // The newest CUDA that the driver supports, such as "13.0".
  std::string driver;
};

struct OpenGpu {
  std::unique_ptr<Device> device;
  Gpu gpu;
};

// Takes GPU `local_rank`, modulo those that are visible, as this thread's current one. With
// `uses_graphs`, run() captures the calls once and replays them. Throws a Failure with
// kExitNoDevice if there is no GPU, no driver or no CUDA in this build.
OpenGpu open_cuda(int local_rank, bool uses_graphs);

}  // namespace ringfold::cli
