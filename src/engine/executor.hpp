#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/clock.hpp"
#include "engine/program.hpp"
#include "engine/signature.hpp"
#include "reduce/reduce.hpp"

namespace ringfold::detail {

enum class Progress { blocked, moved, finished };

// Runs one program at a time on host memory, slice by slice.
class Executor {
 public:
  // What stays the same while calls differ only in their buffers.
  struct Task {
    Program* program = nullptr;
    Signature signature;
    ReduceKernel kernel = nullptr;
    int element_shift = 0;
    // Mapped peers may read large blocks straight from the buffers.
    bool single_copy = false;
    // Asks for first_arrival().
    bool timed = false;
  };

  // The world rank and the group's name are for error messages.
  Executor(int world_rank, std::string_view group, int ranks)
      : world_rank_(world_rank), group_(group), ranks_(ranks) {}

  // To be filled in before start(), and left alone until the call has ended.
  Task& task() { return task_; }

  // Both do a bounded amount of work, and throw if a peer disagrees about the call. A call of one
  // slice and one lane has nothing else to do, so start() asks for each message up to `patience`
  // more times before it gives up; that is where a small call usually runs to its end.
  Progress start(const std::byte* input, std::byte* output, unsigned patience);
  Progress advance();

  // The world ranks whose message or credit the call lacks.
  std::vector<int> awaited_peers();

  std::uint64_t sent_bytes() const { return sent_bytes_; }

  // When the first message came, which leaves out the wait for ranks that called late.
  Deadline first_arrival() const { return first_arrival_; }

 private:
  struct Slice {
    std::size_t offset;
    std::size_t bytes;
  };

  Slice slice_of(const Program::Lane& lane) const;
  bool advance_lane(Program::Lane& lane);
  void move_on(Program::Lane& lane);
  bool flushed() const;

  bool try_step(const Program::Step& step, Slice slice, const std::byte** operands,
                unsigned patience);
  const std::byte* receive(const Port& port, std::size_t bytes, std::byte* landing,
                           unsigned patience);
  bool reduce_and_send(const Program::Step& step, Slice slice, const std::byte** operands);
  void reduce(const Program::Step& step, Slice slice, const std::byte** operands, std::byte* first,
              std::byte* second) const;
  const std::byte* local_source(const Program::Step& step, Slice slice) const;
  bool may_lend(const Program::Step& step) const;

  int world_rank_;
  std::string_view group_;
  std::size_t ranks_;

  Task task_;
  const std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
  std::size_t lanes_running_ = 0;
  std::uint64_t sent_bytes_ = 0;
  Deadline first_arrival_;
};

}  // namespace ringfold::detail
