// Lets the kernels of one host's ranks store into each other's memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transports/cuda_ipc/party.hpp"
#include "transports/shm/segment.hpp"

namespace ringfold::detail::device {

// How peers find a piece of a rank's memory.
struct Offer {
  // For threads of its process.
  std::byte* pointer;
  // For other processes: of device memory, and where host memory starts in the rank's segment.
  cudaIpcMemHandle_t handle;
  std::uint64_t start;
};

// `bytes`, rounded up to whole pages.
std::size_t in_pages(std::size_t bytes);

// A Path here is `peer` or `staged`. All memory and mappings go to the party's holdings.
class Sharing {
 public:
  // Collective: the processes of each host swap descriptors.
  explicit Sharing(const Party& party);

  struct Shared {
    // The device's.
    std::byte* address = nullptr;
    Offer offer{};
  };

  // Within a round. Zeroed memory that these peers can reach; `bytes` are whole pages.
  Shared share(Path path, std::size_t bytes, std::span<const int> peers, std::string_view purpose);

  // Within a round. This device's address for some whole pages of what a peer has shared.
  std::byte* reach(Path path, int peer, const Offer& offer, std::size_t offset, std::size_t bytes);

  // Closes the descriptors that only share() and reach() need.
  void finish() noexcept;

 private:
  struct Neighbour {
    Descriptor segment;
    // Why it cannot be reached in its process, if so.
    std::string obstacle;
  };

  Shared share_device(std::size_t bytes, bool exported, std::string_view purpose);
  std::byte* share_segment(std::size_t bytes, Offer& offer);
  std::byte* reach_device(int peer, const Offer& offer);

  const Party& party_;
  std::shared_ptr<shm::Segment> segment_;
  std::uint64_t segment_used_ = 0;
  // By rank.
  std::vector<Neighbour> neighbours_;
};

}  // namespace ringfold::detail::device
