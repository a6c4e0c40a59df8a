#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "engine/executor/call.hpp"
#include "engine/executor/fill_tuner.hpp"
#include "engine/executor/program.hpp"
#include "reduce/reduce.hpp"

namespace ringfold::detail {

enum class Progress { blocked, moved, finished };

// Runs one program at a time on host memory, slice by slice.
class Executor {
 public:
  // What stays the same while calls differ only in their buffers.
  struct Task {
    // Laid out for the call.
    Program* program = nullptr;
    Signature signature;
    std::size_t element_bytes = 1;
    // Null unless the call reduces, and unless it pre-multiplies.
    ReduceKernel kernel = nullptr;
    ScaleKernel scale = nullptr;
    // Even a single source is reduced, not copied: a true bool becomes 1.
    bool reduces_one = false;
    // Mapped peers may read large blocks straight from these buffers.
    bool lends_input = false;
    bool lends_output = false;
    const KernelSet* kernels = nullptr;
    // Their copies replace memcpy, and slots are refilled as they are read. Streaming needs it.
    bool prefetches = false;
    bool streams_to_output = false;
    bool streams_to_slots = false;
    // Slots are filled as the FillTuner says. It is for programs that only send, and prefetch.
    bool tunes_fills = false;
    // Asks for first_arrival().
    bool timed = false;
  };

  // The world rank and the group's name are for error messages.
  Executor(int world_rank, std::string_view group, int ranks)
      : world_rank_(world_rank), group_(group), ranks_(ranks) {}

  void prepare(const Task& task);
  const Task& task() const { return task_; }

  // Both do a bounded amount of work, and throw if a peer disagrees about the call. A call of one
  // slice and one lane has nothing else to do, so start() asks for each message up to `patience`
  // more times before it gives up; that is where a small call usually runs to its end.
  Progress start(const Call& call, std::uint64_t ticket, unsigned patience);
  Progress advance();

  // The world ranks whose message or credit the call lacks.
  std::vector<int> awaited_peers();

  std::uint64_t sent_bytes() const { return sent_bytes_; }

  // When the first message came, which leaves out the wait for ranks that called late.
  Deadline first_arrival() const { return first_arrival_; }

 private:
  using Step = Program::Step;

  // Either pointer is null where the step has no such local operand.
  struct Slice {
    const std::byte* source;
    std::byte* destination;
    std::size_t bytes;
  };

  // Where a step's result goes. Any of these may be null.
  struct Outcome {
    std::byte* local = nullptr;
    std::byte* staged = nullptr;
    // Goes to `staged` in place of the result.
    const std::byte* refill = nullptr;
    // A source that this rank's next message will be built over.
    std::byte* reused = nullptr;
  };

  std::byte* base(Place place) const { return bases_[static_cast<int>(place)]; }
  Slice slice_of(const Step& step, const Program::Piece& piece, std::size_t slice) const;
  std::size_t message_bytes(const Program::Lane& lane) const;
  bool advance_lane(Program::Lane& lane);
  void move_on(Program::Lane& lane);
  bool is_flushed(const Port& port) const;
  bool flushed() const;

  bool try_step(const Step& step, Slice slice, const std::byte** operands, unsigned patience);
  bool try_step_by_pieces(Program::Lane& lane, std::size_t bytes);
  bool gather(const Step& step, std::size_t bytes, std::byte* landing, const std::byte** operands,
              unsigned patience);
  const std::byte* receive(const Port& port, std::size_t bytes, std::byte* landing,
                           unsigned patience);
  [[noreturn]] void refuse(const Port& port, const transport::Message& message) const;
  const std::byte* receive_slowly(const Port& port, const transport::Message& message,
                                  std::byte* landing);
  bool reduce_and_send(const Step& step, Slice slice, const std::byte** operands);
  bool may_refill(const Program::Lane& lane, std::size_t bytes) const;
  bool try_step_and_refill(Program::Lane& lane);
  std::byte* reuse_source(const Step& step, std::size_t bytes, const std::byte** operands) const;
  void reduce(const Step& step, std::size_t bytes, const std::byte** operands,
              const Outcome& outcome) const;
  void reduce_to_send(const Step& step, std::size_t bytes, const std::byte** operands,
                      const Outcome& outcome);
  void copy_by_kernel(const Step& step, std::size_t bytes, const std::byte** operands,
                      const Outcome& outcome) const;
  void fill_slot(const Step& step, std::size_t bytes, const std::byte** operands, Outcome outcome);
  bool sources_intact(const Step& step);
  void send_to_all(const Step& step, const std::byte* payload, std::size_t bytes, bool lent);
  bool lends_to(const Port& port, const Step& step) const;
  bool may_lend(const Step& step) const;

  int world_rank_;
  std::string_view group_;
  std::size_t ranks_;

  Task task_;
  int element_shift_ = 0;
  // The call can run straight through in start().
  bool straight_ = false;
  bool needs_flush_ = false;
  bool awaits_readers_ = false;
  bool refills_ = false;
  std::vector<std::byte> scratch_;
  std::vector<std::byte> scaled_;

  // By Place.
  std::array<std::byte*, 4> bases_{};
  double factor_ = 1;
  bool in_place_ = false;
  // Some message has been read from its sender's own buffer.
  bool borrowed_ = false;
  // A peer that took its buffer back while it was being read; its reason is on the way.
  int spoiled_by_ = Error::kNoRank;
  std::size_t lanes_running_ = 0;
  std::uint64_t sent_bytes_ = 0;
  Deadline first_arrival_;
  FillTuner fill_tuner_;
};

}  // namespace ringfold::detail
