#pragma once

#include <functional>
#include <vector>

#include "plan/plan.hpp"
#include "ringfold/transport.hpp"

namespace ringfold::detail {

// One end of a channel.
struct Port {
  transport::Channel* channel = nullptr;
  // In the world's numbering.
  int peer = 0;
  bool mapped = false;
};

// A plan with its peers bound to open channels, in the form that the CPU executor runs.
struct Program {
  struct Source {
    Place place = Place::input;
    // For a peer.
    Port port;
  };

  struct Step {
    std::vector<Source> sources;
    std::vector<Port> sends;
    int block = 0;
    bool writes_output = false;
    bool completes = false;
    bool lendable = false;
  };

  // Where the running call stands is kept beside the steps, so that starting one allocates nothing.
  struct Lane {
    std::vector<Step> steps;
    // Null once the lane is through.
    const Step* step = nullptr;
    std::size_t slice = 0;
    // For each source of the present step: its data, or null while that is awaited.
    std::vector<const std::byte*> operands;
  };

  Program(const Plan& plan, std::size_t slice_size,
          const std::function<Port(int rank, int channel)>& open);

  std::vector<Lane> lanes;
  // Each port that some step sends on, once.
  std::vector<Port> outlets;
  // A power of two.
  std::size_t slice_bytes;
  // Where each block starts in the running call's buffers, in bytes, and then where the last ends.
  std::vector<std::size_t> bounds;
};

}  // namespace ringfold::detail
