#include "runtime.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <utility>

#include "description.hpp"
#include "process.hpp"

namespace ringfold::test::sim {
namespace {

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string uuid_text(int physical_device) {
  const cudaUUID_t uuid = uuid_of(physical_device);
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    std::array<char, 3> digits{};
    std::snprintf(digits.data(), digits.size(), "%02x", static_cast<unsigned char>(uuid.bytes[i]));
    text += digits.data();
  }
  return text;
}

// CUDA_VISIBLE_DEVICES lists numbers or the starts of UUIDs, up to the first that names no device.
std::vector<int> visible_devices(int installed) {
  std::vector<int> all(installed);
  std::iota(all.begin(), all.end(), 0);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<int> visible;
  for (const std::string& name : split(list, ',')) {
    const auto named = std::ranges::find_if(all, [&](int device) {
      return name == std::to_string(device) ||
             (name.size() > 4 && uuid_text(device).starts_with(name));
    });
    if (named == all.end()) break;
    require(std::ranges::count(visible, *named) == 0, cudaErrorInvalidDevice);
    visible.push_back(*named);
  }
  return visible;
}

void append(Operations& to, const Operations& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

cudaUUID_t uuid_of(int physical_device) {
  std::mt19937 bytes(physical_device);
  cudaUUID_t uuid{};
  for (char& byte : uuid.bytes) byte = static_cast<char>(bytes());
  return uuid;
}

Runtime::Runtime(const Machine& machine)
    : machine_(machine),
      launches_block_(variable("CUDA_LAUNCH_BLOCKING", "0") == "1"),
      loads_eagerly_(variable("CUDA_MODULE_LOADING", "LAZY") == "EAGER") {
  const int queues = std::atoi(variable("CUDA_DEVICE_MAX_CONNECTIONS", "8").c_str());
  for (const int physical_device : visible_devices(machine.devices)) {
    const Stream legacy{.id = ++last_stream_id_, .device = device_count(), .legacy = true};
    devices_.push_back({.physical = physical_device,
                        .legacy_stream = std::make_shared<Stream>(legacy),
                        .queues = std::vector<HardwareQueue>(std::clamp(queues, 1, 32))});
  }
  require(!devices_.empty(), cudaErrorNoDevice);
  scheduler_ = std::make_unique<Scheduler>(machine, device_count(), memory);
}

void Runtime::shut_down() {
  graphs.clear();
  graph_execs.clear();
  user_objects.clear();
  scheduler_->shut_down();
}

LiveObjects Runtime::live_objects() const {
  LiveObjects live{.streams = streams_.size(),
                   .events = events.size(),
                   .graphs = graphs.size() + graph_execs.size()};
  for (const auto& [begin, range] : memory.ranges()) {
    switch (range->kind()) {
      case Allocation::Kind::device:
      case Allocation::Kind::managed: ++live.device_allocations; break;
      case Allocation::Kind::imported: ++live.imports; break;
      case Allocation::Kind::pinned: ++live.host_allocations; break;
      case Allocation::Kind::registered: ++live.registrations; break;
    }
  }
  return live;
}

int Runtime::physical(int device) const {
  require(device >= 0 && device < device_count(), cudaErrorInvalidDevice);
  return devices_[device].physical;
}

const PeerPath& Runtime::path(int from, int to) const {
  return machine_.paths[physical(from)][physical(to)];
}

std::shared_ptr<Stream> Runtime::new_stream(unsigned flags, int priority) {
  Device& device = devices_[caller().device];
  HardwareQueue& queue = *std::ranges::min_element(device.queues, {}, &HardwareQueue::streams);
  ++queue.streams;
  return device.streams.emplace_back(std::make_shared<Stream>(Stream{.id = ++last_stream_id_,
                                                                     .device = caller().device,
                                                                     .flags = flags,
                                                                     .priority = priority,
                                                                     .queue = &queue}));
}

cudaStream_t Runtime::create_stream(unsigned flags, int priority) {
  return streams_.add(new_stream(flags, priority));
}

std::shared_ptr<Stream> Runtime::stream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy)
    return devices_[caller().device].legacy_stream;
  if (handle != cudaStreamPerThread) return streams_.at(handle);
  std::shared_ptr<Stream>& own = caller().own_streams[caller().device];
  if (!own) own = new_stream(cudaStreamDefault, 0);
  return own;
}

void Runtime::destroy_stream(cudaStream_t handle) {
  const std::shared_ptr<Stream> doomed = streams_.at(handle);
  Device& device = devices_[doomed->device];
  if (const auto capture = doomed->capture; capture && capture->origin == doomed->id) {
    end_capture(*capture);
    graphs.remove(capture->graph);
  }
  std::erase_if(device.orphans, [](const OperationPtr& each) { return each->done; });
  if (doomed->blocking()) append(device.orphans, doomed->frontier);
  --doomed->queue->streams;
  std::erase(device.streams, doomed);
  streams_.remove(handle);
}

Operations Runtime::predecessors(Stream& stream) {
  Device& device = devices_[stream.device];
  Operations after = stream.frontier;
  if (stream.legacy) {
    if (Capture* capture = blocking_capture(stream.device)) {
      capture->invalidate(cudaErrorStreamCaptureImplicit);
    }
    append(after, device.orphans);
    for (const auto& other : device.streams) {
      if (other->blocking()) append(after, other->frontier);
    }
  } else if (stream.blocking()) {
    append(after, device.legacy_stream->frontier);
  }
  return after;
}

OperationPtr Runtime::enqueue(Stream& stream, Work work, std::shared_ptr<Event> external) {
  work.device = stream.device;
  if (stream.capture) {
    require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
    std::vector<Graph::Node>& nodes = graphs.at(stream.capture->graph)->nodes;
    NodeSet after = std::exchange(stream.captured_frontier, {nodes.size()});
    nodes.push_back({std::move(work), std::move(after), std::move(external)});
    return nullptr;
  }
  stream.frontier = {scheduler_->submit(std::move(work), predecessors(stream), stream.queue)};
  return stream.frontier.front();
}

void Runtime::check_unsafe_call() {
  const cudaStreamCaptureMode mode = caller().capture_mode;
  if (mode == cudaStreamCaptureModeRelaxed) return;
  bool forbidden = false;
  for (const Device& device : devices_) {
    for (const auto& each : device.streams) {
      Capture* capture = each->capture.get();
      if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
      if (capture->thread == std::this_thread::get_id() ||
          (mode == cudaStreamCaptureModeGlobal && capture->mode == cudaStreamCaptureModeGlobal)) {
        forbidden = capture->invalidated = true;
      }
    }
  }
  require(!forbidden, cudaErrorStreamCaptureUnsupported);
}

void Runtime::check_not_capturing(int device) {
  for (const auto& each : devices_[device].streams) {
    if (each->capture) each->capture->invalidate(cudaErrorStreamCaptureUnsupported);
  }
}

Capture* Runtime::blocking_capture(int device) const {
  for (const auto& each : devices_[device].streams) {
    if (each->blocking() && each->capture) return each->capture.get();
  }
  return nullptr;
}

void Runtime::end_capture(Capture& capture) {
  capture.ended = true;
  for (const Device& device : devices_) {
    for (const auto& each : device.streams) {
      if (each->capture.get() != &capture) continue;
      each->capture = nullptr;
      each->captured_frontier.clear();
    }
  }
}

void Runtime::synchronize_implicitly(int device) {
  count(&Counters::synchronizations);
  if (machine_.implicit_synchronization) scheduler_->stall(device, caller().function);
}

void Runtime::load(const void* kernel, int device) {
  if (loads_eagerly_ || devices_[device].loaded_kernels.contains(kernel)) return;
  const std::string cause = std::string("lazy loading of a kernel by ") + caller().function;
  const char* function = std::exchange(caller().function, cause.c_str());
  synchronize_implicitly(device);
  caller().function = function;
  devices_[device].loaded_kernels.insert(kernel);
}

}  // namespace ringfold::test::sim
