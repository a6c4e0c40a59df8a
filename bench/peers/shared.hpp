// Memory that all ranks map, and flags in it.
#pragma once

#include <mpi.h>
#include <sched.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "../../src/base/cache.hpp"

namespace peers {

inline int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

// A piece for each rank, which starts on a page. Making and destroying it are collective.
class SharedMemory {
 public:
  explicit SharedMemory(std::size_t bytes) : pieces_(world_size()) {
    constexpr std::uintptr_t kPage = 4096;
    std::byte* start = nullptr;
    MPI_Win_allocate_shared(static_cast<MPI_Aint>(bytes + kPage), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                            static_cast<void*>(&start), &window_);
    for (int rank = 0; rank < world_size(); ++rank) {
      MPI_Aint size = 0;
      int unit = 0;
      MPI_Win_shared_query(window_, rank, &size, &unit, static_cast<void*>(&start));
      pieces_[rank] = start + (-reinterpret_cast<std::uintptr_t>(start) % kPage);
    }
  }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory() { MPI_Win_free(&window_); }

  template <typename T>
  T* of(int rank) const {
    return reinterpret_cast<T*>(pieces_[rank]);
  }

 private:
  MPI_Win window_{};
  std::vector<std::byte*> pieces_;
};

// The least that ranks can do to meet: each raises a flag and waits for the others'. Flags take
// turns, so that the next one's line can be fetched while this one's is on its way.
class Flags {
 public:
  // `crowded`: ranks outnumber cores.
  explicit Flags(bool crowded) : crowded_(crowded) {
    std::uninitialized_default_construct_n(memory_.of<Flag>(rank_), kFlags);
    MPI_Barrier(MPI_COMM_WORLD);
  }

  void exchange() {
    ++count_;
    flag(rank_, count_).store(count_, std::memory_order_release);
    ringfold::detail::claim_line(&flag(rank_, count_ + 1));
    for (int rank = 0; rank < size_; ++rank) {
      while (rank != rank_ && flag(rank, count_).load(std::memory_order_acquire) != count_) {
        if (crowded_) sched_yield();
      }
    }
  }

 private:
  struct alignas(128) Flag : std::atomic<std::uint64_t> {};
  static constexpr std::size_t kFlags = 16;

  Flag& flag(int rank, std::uint64_t count) const { return memory_.of<Flag>(rank)[count % kFlags]; }

  bool crowded_;
  int rank_ = world_rank();
  int size_ = world_size();
  SharedMemory memory_{kFlags * sizeof(Flag)};
  std::uint64_t count_ = 0;
};

}  // namespace peers
