// What one rank measures on: its device and, where that is possible, NCCL beside it.
#pragma once

#include "bench/device.hpp"
#include "bench/nccl.hpp"

namespace ringfold::cli {

struct Sweep;

// The same on all ranks.
struct GpuSetup {
  // Whether some ranks share a GPU, and as what. Processes if there are both kinds.
  enum class Sharing { none, threads, processes };

  struct Seat {
    std::string host;
    Gpu gpu;
  };

  // By rank.
  std::vector<Seat> seats;
  Sharing sharing = Sharing::none;
  // The library that is timed beside ringfold, as this rank has it; or why there is none.
  std::string nccl_name;
  std::string nccl_path;
  std::string why_no_nccl;
};

struct Rig {
  std::unique_ptr<Device> device;
  std::unique_ptr<Nccl> nccl;
  // Nothing on the CPU.
  std::optional<GpuSetup> gpus;

  // Collective. What it has set up before it throws stays, so that the caller chooses when to
  // release it.
  void set_up(std::span<const Context> contexts, const Sweep& sweep);
};

}  // namespace ringfold::cli
