#include "engine/device_runner.hpp"

#include <set>

#include "algorithms/placed_plan.hpp"
#include "base/errors.hpp"
#include "engine/device_transfers.hpp"
#include "engine/executor/call_sizes.hpp"
#include "engine/roster.hpp"
#include "engine/runtime.hpp"
#include "engine/settings/transport_kinds.hpp"
#include "engine/transfer.hpp"
#include "ringfold/communicator.hpp"

namespace ringfold::detail {
namespace {

using device::Path;

// A forced host transport is forced on device calls too, as far as that means anything.
std::pair<Path, Path> allowed_paths(const Settings& settings) {
  if (settings.transports.empty()) return {Path::peer, Path::proxied};
  const bool peer = settings.forces(kDeviceTransport);
  const bool staged = settings.forces(kSharedMemoryTransport);
  const bool pumped = std::ssize(settings.transports) > int{peer} + int{staged};
  const Path best_on_host = staged ? Path::staged : Path::proxied;
  return {peer ? Path::peer : best_on_host, pumped ? Path::proxied : Path::staged};
}

std::string_view transports_of(const device::Backend& backend, const Roster& roster) {
  std::set<Path> paths;
  std::vector<int> proxied;
  for (int peer = 0; peer < roster.size(); ++peer) {
    if (peer == roster.rank) continue;
    paths.insert(backend.path_to(peer));
    if (backend.path_to(peer) == Path::proxied) proxied.push_back(roster.members[peer]);
  }
  std::vector<std::string_view> names;
  if (paths.contains(Path::peer)) names.push_back(kDeviceTransport);
  if (paths.contains(Path::staged)) names.emplace_back("host_staging");
  if (!proxied.empty()) names.push_back(roster.runtime.mesh.transports_to(proxied));
  return joined_names(names);
}

// Estimates from data sheets; none has been measured.
Machine machine_of(const device::Topology& topology, int hosts) {
  constexpr LinkCosts kByPath[] = {{.latency = 1.5e-6, .per_message = 0.3e-6, .per_byte = 7e-12},
                                   {.latency = 4e-6, .per_message = 1e-6, .per_byte = 100e-12},
                                   {.latency = 15e-6, .per_message = 3e-6, .per_byte = 300e-12}};
  Machine machine = typical_machine(hosts, false);
  machine.local = kByPath[static_cast<int>(topology.slowest_local)];
  machine.per_reduced_byte = 2e-12;
  // Each block has a message under way.
  machine.message_bytes = std::size_t{topology.geometry.blocks} * topology.geometry.slot_bytes;
  return machine;
}

}  // namespace

const device::Module& device_module(const Settings& settings) {
  const auto& module = *static_cast<const device::Module*>(
      load_module("cuda", device::kModuleSymbol, settings.module_path));
  if (std::string_view(module.version) != RINGFOLD_VERSION) {
    fail(ErrorCode::unsupported, "the cuda module is of ringfold {}, but the library is of {}",
         module.version, RINGFOLD_VERSION);
  }
  return module;
}

DeviceRunner::DeviceRunner(const Roster& roster, int device, const device::Gather& gather)
    : roster_(roster), announced_(std::make_shared<std::atomic<std::uint64_t>>(0)) {
  Runtime& runtime = roster.runtime;
  const device::Module* module = nullptr;
  gather([&] {
    if (device < kCurrentDevice) {
      fail(ErrorCode::invalid_argument, "the device is {}, but must be 0 or more", device);
    }
    if (!runtime.mesh.works_in_background()) {
      fail(ErrorCode::unsupported,
           "device calls need a thread of ringfold's own, which its transport forbids; with mpi, "
           "initialise MPI with MPI_THREAD_MULTIPLE");
    }
    module = &device_module(runtime.settings);
    runtime.device_watch.start();
    return std::string();
  });
  const auto [best, worst] = allowed_paths(runtime.settings);
  backend_ = module->open(
      {.device = device,
       .rank = roster.rank,
       .world_ranks = roster.members,
       .hosts = roster.hosts,
       .best = best,
       .worst = worst,
       .log = runtime.log,
       .gather = gather,
       .announce_launch = [announced = announced_, bell = runtime.device_watch.bell()] {
         ++*announced;
         bell->ring();
       }});
  connect();
  transports_ = transports_of(*backend_, roster);
  selector_.emplace(roster.layout.placement,
                    machine_of(backend_->topology(), roster.layout.placement.hosts),
                    runtime.settings);
  runtime.log(LogLevel::info, "group {}: CUDA device {}, linked by {}", roster.name,
              backend_->device(), transports_);
}

// Every plan is loaded now, because a call may neither allocate nor copy from the host.
void DeviceRunner::connect() {
  std::vector<device::Routine> routines;
  const auto all = algorithms();
  for (int algorithm = 0; algorithm < static_cast<int>(all.size()); ++algorithm) {
    for (const Method& method : all[algorithm]->methods) {
      for (int root = 0; root < (has_root(method.collective) ? roster_.size() : 1); ++root) {
        const Seat seat{roster_.rank, root, roster_.hosts, backend_->topology().ring};
        routines_[{static_cast<int>(method.collective), algorithm, root}] =
            static_cast<int>(routines.size());
        routines.push_back(
            {method.collective, make_placed_plan(*all[algorithm], method.collective, seat)});
      }
    }
  }
  backend_->connect(routines);
}

CallReport DeviceRunner::enqueue(const Call& call, Stream stream) {
  Signature signature = call.wanted;
  const Collective collective = signature.collective();
  const std::size_t bound = bound_bytes(call, roster_.rank, roster_.size());

  const std::lock_guard lock(mutex_);
  signature.set_device_number(call.refusals - refusals_on_device_);
  if (signature.algorithm() == Selector::kUnforced) {
    signature.set_algorithm(
        selector_->choose(collective, agreed_bytes(call, roster_.size()), signature.type()));
  }
  const std::string_view algorithm = algorithms()[signature.algorithm()]->name;
  roster_.runtime.log(LogLevel::debug, "group {}, {} on the device: {} {} by {}", roster_.name,
                      to_string(collective), call.count, to_string(signature.type()), algorithm);
  roster_.recorder.note_launch(signature);
  Reduction reduction(signature.op());
  reduction.factor = call.factor;
  backend_->launch(device::Launch{
      .routine =
          routines_.at({static_cast<int>(collective), signature.algorithm(), signature.root()}),
      .envelope = signature.envelope(),
      .counts_by_pair = signature.counts_by_pair(),
      .input = call.input,
      .output = call.output,
      .count = call.count,
      .input_counts = call.input_counts,
      .output_counts = call.output_counts,
      .type = signature.type(),
      .element_bytes = call.element_bytes,
      .reduction = reduction,
      .bound_bytes = bound,
      .timeout = call.timeout,
      .stream = stream});
  return {.algorithm = algorithm, .transport = transports_, .bound_bytes = bound};
}

CallReport DeviceRunner::enqueue(std::span<const TransferArguments> transfers, Stream stream) {
  const std::vector<device::Move> moves = moves_for(transfers, roster_.rank);
  CallReport report{.algorithm = "direct", .transport = transports_};
  if (moves.empty()) return report;
  for (const device::Move& move : moves) report.bound_bytes += move.to == nullptr ? move.bytes : 0;
  const std::lock_guard lock(mutex_);
  backend_->launch(device::Batch{moves, transfers.front().timeout, stream});
  return report;
}

void DeviceRunner::count_refusal() {
  const std::lock_guard lock(mutex_);
  if (backend_->skip_collective()) ++refusals_on_device_;
}

bool DeviceRunner::needs_proxy() const {
  return !backend_->proxied_wires().empty() &&
         announced_->load() > std::atomic_ref(backend_->status().ended).load();
}

}  // namespace ringfold::detail
