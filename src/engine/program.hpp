#pragma once

#include <functional>
#include <span>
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
class Program {
 public:
  struct Receive {
    Port port;
    // Its place among the step's sources.
    std::size_t operand = 0;
  };

  struct Step {
    std::vector<Receive> receives;
    std::vector<Port> sends;
    std::size_t source_count = 0;
    // The local source's place among them. Without one it is a spare place after the last.
    std::size_t local_operand = 0;
    Place local_source = Place::input;
    bool writes_output = false;
    // It hands one local block to one peer.
    bool only_sends = false;
    bool completes = false;
    bool lendable = false;
    int block = 0;

    // Where its block lies; see lay_out().
    std::size_t offset = 0;
    std::size_t bytes = 0;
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

  // Fits the blocks to buffers of this many elements.
  void lay_out(std::size_t count, std::size_t element_bytes);

  std::vector<Lane> lanes;
  // Each port that some step sends on, once.
  std::vector<Port> outlets;
  // All of them are mapped.
  bool mapped = true;
  // A power of two.
  std::size_t slice_bytes;
  // In the longest block; at least 1.
  std::size_t slices = 1;

 private:
  // The element at which each block starts, and then the end of the last.
  std::vector<std::size_t> bounds_;
};

}  // namespace ringfold::detail
