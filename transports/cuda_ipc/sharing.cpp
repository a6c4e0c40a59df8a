#include "transports/cuda_ipc/sharing.hpp"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/errors.hpp"
#include "cuda/runtime/runtime.hpp"
#include "transports/cuda_ipc/host_memory.hpp"
#include "transports/shm/handshake.hpp"
#include "transports/shm/headroom.hpp"

namespace ringfold::detail::device {
namespace {

// The driver packs smaller allocations together, and a handle would export their neighbours too.
constexpr std::size_t kExportUnit = std::size_t{2} << 20;

// All ranks have just met, so only one that has died or stopped takes this long.
constexpr std::chrono::seconds kGreetingTime{10};

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// Never undone: the program, or another group, may rely on it too.
void enable_peer_access(int device) {
  const cudaError_t error = cudaDeviceEnablePeerAccess(device, 0);
  if (error == cudaErrorPeerAccessAlreadyEnabled) {
    cudaGetLastError();
  } else {
    check(error, "enabling peer access");
  }
}

}  // namespace

std::size_t in_pages(std::size_t bytes) {
  return round_up(bytes, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
}

Sharing::Sharing(const Party& party) : party_(party), neighbours_(party.size()) {
  const int rank = party.rank();
  std::vector<int> others;
  for (int peer = 0; peer < party.size() && party.setup().best != Path::proxied; ++peer) {
    if (party.same_host(rank, peer) && !party.in_this_process(peer)) others.push_back(peer);
  }

  std::optional<shm::Listener> listener;
  const std::vector<std::string> addresses = party.host_round([&](WireWriter& out) {
    if (others.empty()) return;
    try {
      segment_ = shm::Segment::map(shm::Segment::create());
      out.text(listener.emplace().name);
    } catch (const Error& error) {
      out.text("");
      for (const int peer : others) neighbours_[peer].obstacle = error.what();
    }
  });

  const std::vector<std::string> outcomes = party.host_round([&](WireWriter& out) {
    std::vector<transport::Peer> peers;
    for (const int peer : others) {
      const std::string_view address = WireReader(addresses[peer]).text();
      if (listener && !address.empty()) peers.push_back({peer, std::string(address)});
    }
    const auto welcome = [&](shm::Greeted greeted) {
      neighbours_[peers[greeted.index].rank].segment = std::move(greeted.memory);
      if (party.setup().best != Path::peer) return;
      party.holdings().importers.push_back(std::move(greeted.socket));
    };
    if (!peers.empty()) {
      const std::vector<std::string> failures =
          shm::greet_peers({rank, party.size(), party.group()}, *listener, segment_->memory(),
                           peers, deadline_after(kGreetingTime), welcome);
      for (std::size_t i = 0; i < peers.size(); ++i) {
        if (failures[i].empty()) continue;
        neighbours_[peers[i].rank].obstacle = "meeting the other process failed: " + failures[i];
      }
    }
    for (const Neighbour& neighbour : neighbours_) out.text(neighbour.obstacle);
  });

  // A rank that could not tell when this one has closed its memory must not have it opened.
  for (const int peer : others) {
    WireReader in(outcomes[peer]);
    for (int skipped = 0; skipped < rank; ++skipped) in.text();
    if (neighbours_[peer].obstacle.empty()) neighbours_[peer].obstacle = in.text();
  }
}

Sharing::Shared Sharing::share(Path path, std::size_t bytes, std::span<const int> peers,
                               std::string_view purpose) {
  const bool exported = std::ranges::any_of(peers, [&](int peer) {
    return !party_.in_this_process(peer) && neighbours_[peer].obstacle.empty();
  });
  if (path == Path::peer) return share_device(bytes, exported, purpose);

  Offer offer{};
  if (exported) {
    offer.pointer = share_segment(bytes, offer);
  } else {
    offer.pointer = party_.holdings().own(allocate_host(bytes, purpose));
  }
  return {device_address(offer.pointer), offer};
}

Sharing::Shared Sharing::share_device(std::size_t bytes, bool exported, std::string_view purpose) {
  Offer offer{};
  offer.pointer = party_.holdings().own(allocate_device(round_up(bytes, kExportUnit), purpose));
  if (exported) check(cudaIpcGetMemHandle(&offer.handle, offer.pointer), "exporting device memory");
  return {offer.pointer, offer};
}

std::byte* Sharing::share_segment(std::size_t bytes, Offer& offer) {
  if (bytes > shm::memory_headroom()) {
    fail(ErrorCode::out_of_memory, "the host has no {} bytes left for staging", bytes);
  }
  offer.start = std::exchange(segment_used_, segment_used_ + bytes);
  segment_->commit(offer.start, bytes);
  return party_.holdings().own(pin_region(segment_->map_region(offer.start, bytes, true)));
}

std::byte* Sharing::reach(Path path, int peer, const Offer& offer, std::size_t offset,
                          std::size_t bytes) {
  const Neighbour& neighbour = neighbours_[peer];
  if (!neighbour.obstacle.empty()) fail(ErrorCode::unsupported, "{}", neighbour.obstacle);
  if (path == Path::peer) return reach_device(peer, offer) + offset;
  if (party_.in_this_process(peer)) return device_address(offer.pointer) + offset;

  const std::shared_ptr<std::byte> pinned = pin_region(
      std::make_shared<const shm::Region>(neighbour.segment, offer.start + offset, bytes, true));
  party_.holdings().imported.push_back(pinned);
  return device_address(pinned.get());
}

std::byte* Sharing::reach_device(int peer, const Offer& offer) {
  // The query denies a GPU access to itself, and cannot be asked about one that this process does
  // not see, whose memory a handle may open all the same.
  const std::optional<int> device = party_.device_of(peer);
  if (device && device != party_.device()) {
    int possible = 0;
    check(cudaDeviceCanAccessPeer(&possible, party_.device(), *device), "asking for peer access");
    if (possible == 0) fail(ErrorCode::unsupported, "one GPU cannot address the other's memory");
    if (party_.in_this_process(peer)) enable_peer_access(*device);
  }
  if (party_.in_this_process(peer)) return offer.pointer;

  void* mapped = nullptr;
  check(cudaIpcOpenMemHandle(&mapped, offer.handle, cudaIpcMemLazyEnablePeerAccess),
        "opening another process's device memory");
  party_.holdings().imported.push_back(
      std::shared_ptr<void>(mapped, Releaser<cudaIpcCloseMemHandle>()));
  return static_cast<std::byte*>(mapped);
}

void Sharing::finish() noexcept {
  segment_.reset();
  neighbours_.clear();
}

}  // namespace ringfold::detail::device
