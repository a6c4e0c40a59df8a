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

// Runs one program at a time on host memory, slice by slice. It never waits.
class Executor {
 public:
  struct Task {
    Signature signature;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
    ReduceKernel kernel = nullptr;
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

  void start(Program& program);

  // Does a bounded amount of work. Throws if a peer disagrees about the call.
  Progress advance();

  // The world ranks whose message or credit the last advance() lacked.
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
  bool gather(Program::Lane& lane, Slice slice);
  const std::byte* receive(const Port& port, std::size_t bytes, std::byte* landing);
  void produce(Program::Lane& lane, Slice slice);

  int world_rank_;
  std::string_view group_;
  int ranks_;

  Task task_;
  Program* program_ = nullptr;
  int element_shift_ = 0;
  std::size_t slices_ = 0;
  std::size_t lanes_running_ = 0;
  std::uint64_t sent_bytes_ = 0;
  Deadline first_arrival_;
};

}  // namespace ringfold::detail
