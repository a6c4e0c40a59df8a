// The order of the examples. It needs no communicator, and is the same on any number of ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ringfold/export.h"

namespace ringfold::train {

// What becomes of an epoch's last batch if it is short.
enum class Remainder : std::uint8_t {
  keep,
  pad,  // It is filled with the epoch's first examples, which are then seen again.
  drop,
};

struct SamplerOptions {
  // The examples are numbered from 0.
  std::uint64_t examples = 0;
  // Examples in a step, over all ranks.
  std::uint64_t batch = 0;
  std::uint64_t seed = 0;
  bool shuffle = true;
  Remainder remainder = Remainder::keep;
  // Empty, or a label for each example. Those with equal labels stay side by side, in one batch and
  // in one share of it. A batch then takes whole groups while they fit, and at least one. It needs
  // Remainder::keep.
  std::vector<std::uint64_t> groups;
};

// Both count from 0.
struct Position {
  std::uint64_t epoch = 0;
  std::uint64_t batch = 0;

  bool operator==(const Position&) const = default;
};

// The examples of one step, for all ranks.
struct RINGFOLD_API Batch {
  Position position;
  std::vector<std::uint64_t> examples;
  // Where in `examples` each group starts. Empty without groups.
  std::vector<std::size_t> group_starts;
  bool ends_epoch = false;
  // In an epoch's last batch: how many at the end of `examples` are repeats, and how many examples
  // the epoch left out.
  std::uint64_t padded = 0;
  std::uint64_t dropped = 0;

  // One of `parts` nearly equal runs of `examples`, such as a rank's. It may be empty. The shares
  // k·p to k·p + k - 1 of k·n make up share p of n. The span points into `examples`. Throws
  // ErrorCode::invalid_argument unless 0 <= part < parts.
  std::span<const std::uint64_t> share(int part, int parts) const;
};

// An endless sequence of batches, in which each epoch has each example once, in a new order. The
// sequence depends on the options alone, and is the same in every release. Use a sampler from one
// thread at a time. It holds 8 bytes an example, twice that with groups, and more between epochs.
class RINGFOLD_API Sampler {
 public:
  // Throws ErrorCode::invalid_argument if the options give no batch or contradict each other.
  // This, seek() and next() throw out_of_memory if an epoch's order does not fit. A copy goes on by
  // itself, and a moved-from sampler may only be destroyed or assigned to.
  explicit Sampler(SamplerOptions options);

  // The sampler's own copy, which lasts as long as it does.
  const SamplerOptions& options() const noexcept { return options_; }
  // Equal for samplers with equal options, in every release.
  std::uint64_t fingerprint() const noexcept { return fingerprint_; }

  // Of the batch that comes next.
  Position position() const noexcept { return position_; }
  // Throws ErrorCode::invalid_argument, and stays where it is, if the epoch has no such batch.
  void seek(Position position);
  // In the epoch of position(). Only groups make it vary.
  std::uint64_t batches_in_epoch() const noexcept { return epoch_.batch_starts.size() - 1; }

  // The batch at position(). next() also moves on, into the next epoch after the last batch.
  Batch peek() const;
  Batch next();

 private:
  struct Epoch {
    std::vector<std::uint64_t> order;
    // Into `order`, with the end of the last batch.
    std::vector<std::uint64_t> batch_starts;
  };

  RINGFOLD_INTERNAL Epoch arrange(std::uint64_t epoch) const;

  SamplerOptions options_;
  std::uint64_t fingerprint_ = 0;
  Position position_;
  Epoch epoch_;
};

}  // namespace ringfold::train
