#pragma once

#include <deque>
#include <vector>

#include "compressor.hpp"
#include "kernels.hpp"
#include "layout.hpp"
#include "meter.hpp"
#include "ringfold/context.hpp"
#include "ringfold/train/options.hpp"
#include "team.hpp"

namespace ringfold::train::detail {

// The buckets' memory, and the calls that turn each rank's sums into the sums over all ranks.
class Exchange {
 public:
  Exchange(Context context, Team& team, const Layout& layout, const TrainerOptions& options,
           Meter& meter);

  // Where this rank's sums for a parameter go, and room for as many 16-bit values.
  Floats sums(std::size_t parameter);
  Buffer narrow_room(std::size_t parameter, DataType type);

  // A round reduces every bucket once. Only sharded gradients take several a step, which add up.
  void begin_round(bool first);
  // Buckets start in order. finish_round() takes the last one, and waits for all.
  void start(std::size_t bucket);
  void finish_round();
  // With compression, a whole round at once. The step will divide the results by `unit`.
  void compress_round(float unit);
  // How many of the round's buckets have been reduced by now.
  int poll();
  // After the group has been aborted: returns once no call uses the buckets.
  void abandon() { in_flight_.clear(); }

  // The result for Layout::piece_of(parameter). Zeros before the first round.
  ConstFloats result(std::size_t parameter) const;

  Compressor& compressor() { return compressor_; }
  std::size_t bytes() const;

 private:
  // One bucket's memory.
  struct Room {
    Floats sums;
    std::uint16_t* narrow;
    // Each rank's packet, side by side.
    Packet packets;
  };

  bool pooled() const { return options_.sharding == Sharding::optimizer_and_gradients; }
  std::size_t room_bytes(std::size_t elements) const;
  Room room(std::size_t bucket);
  std::byte* find_memory(std::size_t bucket);
  void release_memory(std::size_t bucket);

  CallReport call(std::size_t bucket, Request* request);
  void collect_oldest();
  void collect(std::size_t bucket, const CallReport& report);

  Context context_;
  Team& team_;
  const Layout& layout_;
  const TrainerOptions& options_;
  Meter& meter_;
  Compressor compressor_;
  // Of what is reduced, unless packets are gathered.
  DataType wire_type_;
  bool has_narrow_;

  std::vector<Allocation> allocations_;
  // By bucket. With sharded gradients a bucket has memory only until it is reduced, then hands it
  // on, and what this rank owns of it goes to `shards_`.
  std::vector<std::byte*> memory_;
  std::vector<std::byte*> spares_;
  std::vector<std::vector<float>> shards_;
  // By bucket: memory of its own size, while it is open and has found no spare. It comes from the
  // heap, since it may come and go in every step.
  std::vector<std::vector<std::byte>> borrowed_;
  std::size_t borrowed_bytes_ = 0;
  std::size_t most_borrowed_bytes_ = 0;

  bool first_round_ = true;
  float unit_ = 1;
  std::size_t collected_ = 0;
  // Last, so that the calls end before their memory does.
  std::deque<Request> in_flight_;
};

// What the ranks send when nothing is compressed.
DataType plain_wire_type(const TrainerOptions& options);

}  // namespace ringfold::train::detail
