#pragma once

#include <functional>
#include <vector>

#include "engine/mesh/port.hpp"
#include "plan/collective.hpp"
#include "plan/plan.hpp"

namespace ringfold::detail {

struct Call;

// A step handles this many slices before the next step does, so that one is on the wire while the
// other is being reduced.
inline constexpr std::size_t kBurst = transport::kMinCredit / kPlanDepth;

// A plan with its peers bound to open channels, in the form that the CPU executor runs.
class Program {
 public:
  struct Receive {
    Port port;
    // Its place among the step's sources.
    std::size_t operand = 0;
  };

  // One block of a step; see lay_out(). An offset is 0 on a side that has no local operand.
  struct Piece {
    std::size_t source_offset = 0;
    std::size_t destination_offset = 0;
    std::size_t bytes = 0;
    int block = 0;
    int scratch_slot = 0;
  };

  struct Step {
    std::vector<Receive> receives;
    std::vector<Port> sends;
    std::vector<Piece> pieces;
    std::size_t source_count = 0;
    // The local source's place among them. Without one it is a spare place after the last.
    std::size_t local_operand = 0;
    // Place::peer where there is no local one.
    Place source = Place::peer;
    Place destination = Place::peer;
    // It hands a local source to one peer.
    bool only_sends = false;
    bool completes = false;
    Lending lending = Lending::never;
  };

  // Where the running call stands is kept beside the steps, so that starting one allocates nothing.
  struct Lane {
    std::vector<Step> steps;
    // Its first step only sends, through mapped memory, and its last only receives. The last can
    // then refill the slot that it reads with what the first would send in the next burst.
    bool can_refill = false;
    // Null once the lane is through.
    const Step* step = nullptr;
    std::size_t slice = 0;
    // Slices below this have had their first step.
    std::size_t refilled_until = 0;
    // For each source of the present step: its data, or null while that is awaited.
    std::vector<const std::byte*> operands;
  };

  Program(Collective collective, const Plan& plan, std::size_t slice_size,
          const std::function<Port(int rank, int channel)>& open);

  // Fits the blocks to a call's buffers.
  void lay_out(const Call& call);

  std::vector<Lane> lanes;
  // Each port that some step sends on, once.
  std::vector<Port> outlets;
  // All of them are mapped.
  bool mapped = true;
  // No step receives.
  bool only_sends = true;
  // It has one lane and no runs.
  bool plain = true;
  // A power of two.
  std::size_t slice_bytes;

  // In the longest block; at least 1.
  std::size_t slices = 1;
  // Scratch has kBurst strides for each slot.
  std::size_t scratch_stride = 0;
  std::size_t scratch_bytes = 0;

 private:
  // The element at which each block starts, and then the end of the last.
  using Bounds = std::vector<std::size_t>;

  void cut(std::size_t count);
  static void line_up(Bounds& bounds, const std::size_t* counts, std::size_t each);

  Collective collective_;
  std::vector<Fraction> starts_;
  int scratch_slots_ = 0;
  Bounds bounds_;
  // Only an all-to-all cuts its output in a way of its own.
  Bounds output_bounds_;
};

}  // namespace ringfold::detail
