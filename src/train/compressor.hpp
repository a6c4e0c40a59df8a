#pragma once

#include <cstdint>
#include <vector>

#include "kernels.hpp"
#include "layout.hpp"
#include "ringfold/train/options.hpp"

namespace ringfold::train::detail {

using Packet = std::span<std::uint32_t>;

// Compression with error feedback (Seide and others, 2014; Stich and others, 2018).
class Compressor {
 public:
  Compressor(const TrainerOptions& options, const Layout& layout);

  // The size of one rank's packet for a bucket. It is 0 for the 16-bit kinds, which can be added as
  // they are and so are reduced rather than gathered.
  std::size_t packet_words(std::size_t elements) const;

  // Both compress a bucket's `sums`, and spoil them. The step will divide the sums by `unit`.
  void round(Range bucket, float unit, Floats sums, const Buffer& rounded);
  void pack(Range bucket, float unit, Floats sums, Packet packet);
  // sums += factor * what the packet stands for
  void unpack(Packet packet, Floats sums, float factor = 1) const;

  // Takes this step's errors as the residual. A step that is skipped leaves no trace.
  void commit() { residual_.swap(pending_); }
  // Goes on from another's residual, or from the errors of the step that it did not commit.
  void take_over(Compressor& earlier, bool commits) noexcept {
    residual_.swap(commits ? earlier.pending_ : earlier.residual_);
  }
  // What this rank has yet to send, in the units of the combined gradient.
  Floats residual(Range range) { return Floats(residual_).subspan(range.first, range.count); }

  std::size_t bytes() const { return 4 * (residual_.size() + pending_.size() + keys_.size()); }

 private:
  Floats pending(Range range) { return Floats(pending_).subspan(range.first, range.count); }
  void pack_largest(ConstFloats sums, Packet packet);

  Compression kind_;
  double fraction_;
  std::vector<float> residual_;
  std::vector<float> pending_;
  std::vector<std::uint32_t> keys_;
};

}  // namespace ringfold::train::detail
