#include "tests/cuda/executor/rig.hpp"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "tests/plan/plans.hpp"

namespace ringfold::test {
namespace {

constexpr int kDevices = 8;
constexpr std::chrono::milliseconds kTimeout{1234};

sim::Machine machine_for(const device::Geometry& geometry) {
  return {.devices = kDevices, .threads_per_block = static_cast<int>(geometry.threads)};
}

}  // namespace

std::vector<Recipe> all_recipes(int root) {
  std::vector<Recipe> recipes;
  for (const detail::Algorithm* algorithm : detail::algorithms()) {
    for (const detail::Method& method : algorithm->methods) {
      recipes.push_back(
          {algorithm->name, method.collective, has_root(method.collective) ? root : 0});
    }
  }
  return recipes;
}

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

Rig::Rig(Options options)
    : machine_(machine_for(options.geometry)), options_(std::move(options)), ranks_(ranks()) {
  memory_ = device::allocate_pinned(options_.mebibytes << 20, "a test");
  for (int rank = 0; rank < ranks(); ++rank) {
    for (const Recipe& recipe : options_.recipes) {
      const detail::Plan plan =
          make_plan(*algorithm_named(recipe.algorithm).method_for(recipe.collective),
                    {rank, ranks(), recipe.root, options_.hosts});
      for (const detail::Lane& lane : plan.lanes) {
        for (const detail::Step& step : lane.steps) {
          for (const detail::Operand& source : step.sources) {
            if (source.place == detail::Place::peer) connect(rank, source.index, lane.channel);
          }
        }
      }
      ranks_[rank].routines.push_back({recipe.collective, plan});
    }
    for (int peer = 0; options_.transfers && peer < rank; ++peer) {
      connect(rank, peer, device::kTransferChannel);
    }
  }
  for (int rank = 0; rank < ranks(); ++rank) {
    const device::OnDevice on_device(rank % kDevices);
    if (rank < kDevices) device::load_kernels();
    Rank& own = ranks_[rank];
    own.status = allocate<device::Status>(1);
    own.stream = device::make_stream();
    device::Executor::Setup setup{rank, ranks(), geometry(), own.wires, own.routines, own.status};
    if (options_.proxied && rank == 0) setup.announce_launch = [this] { ++announcements_; };
    own.executor = std::make_unique<device::Executor>(setup);
  }
}

Rig::~Rig() {
  for (const Rank& rank : ranks_) store(rank.status->abort, 1);
  for (const Rank& rank : ranks_) cudaStreamSynchronize(rank.stream.get());
  for (const device::OwnedStream& stream : streams_) cudaStreamSynchronize(stream.get());
}

void Rig::connect(int rank, int peer, int channel) {
  if (inbox(rank, peer, channel) != nullptr) return;
  std::byte* const mine = allocate_bytes(geometry().end_bytes());
  std::byte* const theirs = allocate_bytes(geometry().end_bytes());
  ranks_[rank].wires.push_back({peer, channel, mine, theirs, options_.proxied && rank == 0});
  ranks_[peer].wires.push_back({rank, channel, theirs, mine, options_.proxied && peer == 0});
}

std::byte* Rig::inbox(int rank, int peer, int channel) const {
  for (const device::Wire& wire : ranks_[rank].wires) {
    if (wire.peer == peer && wire.channel == channel) return wire.inbox;
  }
  return nullptr;
}

std::byte* Rig::allocate_bytes(std::size_t bytes) {
  const std::size_t start = used_;
  used_ += (bytes / 128 + 1) * 128;
  if (used_ > options_.mebibytes << 20) throw std::length_error("the rig has run out of memory");
  return memory_.get() + start;
}

cudaStream_t Rig::add_stream(int rank) {
  const device::OnDevice on_device(rank % kDevices);
  return streams_.emplace_back(device::make_stream()).get();
}

device::Launch Rig::sum(int rank, const std::uint32_t* input, std::uint32_t* output,
                        std::size_t count) const {
  return {.envelope = {0, count, 0xfeed'0000'beef},
          .input = reinterpret_cast<const std::byte*>(input),
          .output = reinterpret_cast<std::byte*>(output),
          .count = count,
          .type = DataType::uint32,
          .element_bytes = 4,
          .timeout = kTimeout,
          .stream = stream(rank)};
}

void Rig::launch(int rank, const std::vector<device::Move>& moves) const {
  executor(rank).launch(device::Batch{moves, kTimeout, stream(rank)}, {});
}

void Rig::finish(int rank) const {
  device::check(cudaStreamSynchronize(stream(rank)), "waiting for a rank");
}

void Rig::finish() const {
  for (int rank = 0; rank < ranks(); ++rank) finish(rank);
}

}  // namespace ringfold::test
