// Executors wired to each other by hand. All memory is pinned, so that a test can look into it, and
// can play a peer or a proxy. Launches never wait, so one thread drives all ranks.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "cuda/executor.hpp"
#include "cuda/runtime/runtime.hpp"
#include "tests/cuda/sim/control.hpp"

namespace ringfold::test {

namespace device = detail::device;
using detail::Collective;

struct Recipe {
  std::string_view algorithm;
  Collective collective;
  int root = 0;
};

// Every algorithm's way of doing every collective.
std::vector<Recipe> all_recipes(int root);

template <typename Word>
Word load(Word& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}
template <typename Word>
void store(Word& word, std::type_identity_t<Word> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

// False if a generous deadline passes first.
bool eventually(const std::function<bool()>& holds);

class Rig {
 public:
  struct Options {
    int ranks = 2;
    device::Geometry geometry{.blocks = 2, .threads = 4, .slot_bytes = 4096, .small_bytes = 64};
    // The routines, in order.
    std::vector<Recipe> recipes{{"one_shot", Collective::all_reduce}};
    std::vector<int> hosts;
    // Makes wires for sends and receives too.
    bool transfers = false;
    // Marks rank 0's wires as proxied.
    bool proxied = false;
    // For mailboxes and buffers.
    std::size_t mebibytes = 2;
  };

  explicit Rig(Options options);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  // Aborts what still runs.
  ~Rig();

  int ranks() const { return options_.ranks; }
  const device::Geometry& geometry() const { return options_.geometry; }
  const Recipe& recipe(int routine) const { return options_.recipes[routine]; }
  const detail::Plan& plan(int rank, int routine) const {
    return ranks_[rank].routines[routine].plan;
  }

  device::Executor& executor(int rank) const { return *ranks_[rank].executor; }
  device::Status& status(int rank) const { return *ranks_[rank].status; }
  cudaStream_t stream(int rank) const { return ranks_[rank].stream.get(); }
  // One more on the rank's device.
  cudaStream_t add_stream(int rank);
  int announcements() const { return announcements_; }

  // Block 0's mailbox at that end of the wire.
  std::byte* inbox(int rank, int peer, int channel = 0) const;
  device::MailboxHead& head(int rank, int peer, int channel = 0) const {
    return *reinterpret_cast<device::MailboxHead*>(inbox(rank, peer, channel));
  }

  // Zeroed, and taken from memory that the rig already has, so that it waits for no kernel.
  template <typename Item>
  Item* allocate(std::size_t count) {
    return reinterpret_cast<Item*>(allocate_bytes(count * sizeof(Item)));
  }

  // A sum of 32-bit integers on the rank's own stream.
  device::Launch sum(int rank, const std::uint32_t* input, std::uint32_t* output,
                     std::size_t count) const;
  void launch(int rank, const device::Launch& launch) const { executor(rank).launch(launch, {}); }
  void launch(int rank, const std::vector<device::Move>& moves) const;
  // Waits for the rank's own stream, or for those of all ranks.
  void finish(int rank) const;
  void finish() const;

 private:
  struct Rank {
    std::vector<device::Routine> routines;
    std::vector<device::Wire> wires;
    device::Status* status = nullptr;
    device::OwnedStream stream;
    std::unique_ptr<device::Executor> executor;
  };

  std::byte* allocate_bytes(std::size_t bytes);
  void connect(int rank, int peer, int channel);

  sim::ScopedMachine machine_;
  Options options_;
  device::PinnedMemory memory_;
  std::size_t used_ = 0;
  std::vector<device::OwnedStream> streams_;
  std::vector<Rank> ranks_;
  std::atomic<int> announcements_ = 0;
};

// Runs a routine on all ranks, on 32-bit integers at odd addresses, and requires the results, the
// memory around them and the bytes sent to be right. `counts(from, to)` makes the call uneven.
void check_routine(Rig& rig, int routine, std::size_t count,
                   const std::function<std::size_t(int from, int to)>& counts = {});

}  // namespace ringfold::test
