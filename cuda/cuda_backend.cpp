// Joins the cuda_ipc transport's wires to the executor.
#include "cuda/cuda_backend.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/descriptor.hpp"
#include "base/errors.hpp"
#include "cuda/executor.hpp"
#include "cuda/runtime/runtime.hpp"
#include "transports/cuda_ipc/geometry.hpp"
#include "transports/cuda_ipc/host_memory.hpp"
#include "transports/cuda_ipc/links.hpp"
#include "transports/cuda_ipc/store_kernel.hpp"
#include "transports/cuda_ipc/wiring.hpp"

namespace ringfold::detail::device {
namespace {

// Streams beyond the hardware queues share one, where a kernel may stand behind one that waits for
// it.
void require_hardware_queues(const Party& party) {
  constexpr int kUsual = 8;
  constexpr int kMost = 32;
  const char* const given = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  const int asked = given != nullptr ? std::atoi(given) : 0;
  const int queues = asked > 0 ? std::min(asked, kMost) : kUsual;
  int threads = 0;
  for (int rank = 0; rank < party.size(); ++rank)
    threads += party.same_gpu(party.rank(), rank) && party.in_this_process(rank);
  if (threads <= queues) return;
  fail(ErrorCode::unsupported,
       "{} ranks of one process share a GPU, and could deadlock in its {} hardware queues: set "
       "CUDA_DEVICE_MAX_CONNECTIONS={} before the process first calls CUDA{}",
       threads, queues, kMost, threads > kMost ? ", and put no more ranks than that on a GPU" : "");
}

// Collective: loads the kernels, and learns what each rank's GPU can hold of them.
std::vector<Capacity> measure_capacities(const Party& party) {
  const std::vector<std::string> records = party.round([&](WireWriter& out) {
    const KernelLimits limits = load_kernels();
    check(load_store_kernel(), "loading a kernel");
    Capacity own{party.gpu().multiprocessors, limits.threads, limits.resident_blocks, 0};
    for (int rank = 0; rank < party.size(); ++rank)
      own.tenants += party.same_gpu(party.rank(), rank);
    if (own.tenants > own.resident_blocks) {
      fail(ErrorCode::unsupported, "{} ranks share a GPU on which only {} blocks can be resident",
           own.tenants, own.resident_blocks);
    }
    require_hardware_queues(party);
    out.value(own);
  });
  std::vector<Capacity> capacities;
  capacities.reserve(records.size());
  for (const std::string& record : records)
    capacities.push_back(WireReader(record).value<Capacity>());
  return capacities;
}

Topology topology_of(const Party& party, const Links& links, std::span<const Capacity> capacities) {
  Topology topology;
  topology.ring = order_ring(party.setup().hosts, links.grades);
  auto path = links.paths.begin();
  for (int a = 0; a < party.size(); ++a) {
    for (int b = 0; b < party.size(); ++b, ++path) {
      topology.slowest = std::max(topology.slowest, *path);
      if (party.same_host(a, b)) topology.slowest_local = std::max(topology.slowest_local, *path);
    }
  }
  topology.geometry = choose_geometry(capacities, topology.slowest);
  return topology;
}

cudaPointerAttributes attributes_of(const void* data) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "asking CUDA where a buffer lies");
  return attributes;
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (cudaStreamIsCapturing(stream, &status) == cudaSuccess)
    return status != cudaStreamCaptureStatusNone;
  cudaGetLastError();
  return false;
}

// A system call reports what would be a signal to us. False too if there is no telling.
bool host_can_read(const void* data) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  return write(writer.get(), data, 1) == 1;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Setup& setup) : party_(setup) {
    party_.all_or_nothing([&] {
      // What one rank closes in the first round, its owner can free in the second.
      for (int pass = 0; pass < 2; ++pass) {
        party_.round([&](WireWriter&) { party_.tenancy().release_retired(); });
      }
      const std::vector<Capacity> capacities = measure_capacities(party_);
      const Links links = prove_links(party_, sharing_.emplace(party_));
      const auto row = links.paths.begin() + party_.rank() * party_.size();
      paths_.assign(row, row + party_.size());
      topology_ = topology_of(party_, links, capacities);
    });
  }

  int device() const override { return party_.device(); }
  const Topology& topology() const override { return topology_; }
  Path path_to(int peer) const override { return paths_[peer]; }

  void connect(std::span<const Routine> routines) override {
    party_.all_or_nothing([&] {
      const Wiring wiring = make_wires(party_, *sharing_, paths_, topology_.geometry, routines);
      // Allocating may wait for a kernel, so it ends with a round, after which any rank may launch.
      party_.round([&](WireWriter&) { start(wiring, routines); });
    });
  }

  Status& status() override { return *party_.holdings().status; }
  std::span<const Wire> proxied_wires() const override { return proxied_wires_; }

  void require_device_memory(std::string_view name, const void* data,
                             Stream stream) const override {
    // The address of pinned memory is that of the current device.
    const OnDevice on(device());
    const cudaPointerAttributes where = attributes_of(data);
    if (where.type == cudaMemoryTypeUnregistered) {
      // What cudaMallocAsync gives in a capture is only an address until the graph runs.
      if (is_capturing(stream) && !host_can_read(data)) return;
      fail(ErrorCode::invalid_argument,
           "{} is ordinary host memory, and a call on a stream needs device memory", name);
    }
    if (where.type == cudaMemoryTypeHost && where.devicePointer != data) {
      fail(ErrorCode::invalid_argument,
           "{} is pinned host memory that is not mapped at this address on device {}", name,
           device());
    }
    if (where.type == cudaMemoryTypeDevice && where.device != device()) {
      fail(ErrorCode::invalid_argument,
           "{} is on another device: it is memory of device {}, and this rank uses device {}", name,
           where.device, device());
    }
  }

  void require_host_memory(std::string_view name, const void* data) const override {
    const OnDevice on(device());
    const cudaPointerAttributes where = attributes_of(data);
    if (where.type != cudaMemoryTypeDevice) return;
    fail(ErrorCode::invalid_argument,
         "{} is device memory, of device {}, and a call without a stream needs host memory", name,
         where.device);
  }

  void launch(const Launch& launch) override { enqueue(launch); }
  void launch(const Batch& batch) override { enqueue(batch); }
  bool skip_collective() override { return executor_->skip_collective(); }

  bool drained() noexcept override {
    try {
      const OnDevice on(device());
      return executor_ == nullptr || executor_->drained();
    } catch (const std::exception&) {
      return true;
    }
  }

  void check_device() const override {
    const OnDevice on(device());
    executor_->check_device();
  }

 private:
  void start(const Wiring& wiring, std::span<const Routine> routines) {
    sharing_->finish();
    topology_.geometry = wiring.geometry;
    std::ranges::copy_if(wiring.wires, std::back_inserter(proxied_wires_), &Wire::proxied);
    Holdings& holdings = party_.holdings();
    holdings.status = reinterpret_cast<Status*>(
        holdings.own(allocate_host(in_pages(sizeof(Status)), "the kernels' status")));
    auto executor = std::make_unique<Executor>(Executor::Setup{
        .rank = party_.rank(),
        .ranks = party_.size(),
        .geometry = wiring.geometry,
        .wires = wiring.wires,
        .routines = routines,
        .status = holdings.status,
        .announce_launch = proxied_wires_.empty() ? nullptr : party_.setup().announce_launch});
    executor_ = executor.get();
    holdings.occupant = std::move(executor);
  }

  template <typename Work>
  void enqueue(const Work& work) {
    const OnDevice on(device());
    try {
      executor_->launch(work, party_.tenancy().pin());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::system || !is_capturing(work.stream)) throw;
      fail(error.code(),
           "{}; the likely cause is a stream of another device than the group's, device {}, which "
           "cannot be checked during a capture",
           error.what(), device());
    }
  }

  Party party_;
  // The party's holdings own it, since it may have to outlive this.
  Executor* executor_ = nullptr;
  std::optional<Sharing> sharing_;
  // By peer.
  std::vector<Path> paths_;
  Topology topology_;
  std::vector<Wire> proxied_wires_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(const Setup& setup) {
  return std::make_unique<CudaBackend>(setup);
}

}  // namespace ringfold::detail::device
