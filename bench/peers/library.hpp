// What a contender's calls are made with. Each program links one definition of open_library().
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace peers {

enum class Collective {
  all_reduce,
  all_reduce_bf16,
  reduce_scatter,
  all_gather,
  broadcast,
  all_to_all
};

// Reductions are sums. All-reduce and broadcast are in place, and rank 0 is the root.
struct Call {
  Collective collective;
  void* input;
  void* output;
  // Elements in the larger of the two buffers, and in each rank's share of it.
  int count;
  int share;
};

class Library {
 public:
  virtual ~Library() = default;

  virtual std::string version() const = 0;
  virtual bool has(Collective collective) const = 0;
  virtual void run(const Call& call) = 0;

  // Collective. Memory for an input, or null if any memory will do.
  virtual void* special_memory(std::size_t /*bytes*/) { return nullptr; }
};

struct Job {
  std::string folder;
  // Ranks outnumber cores.
  bool crowded;
};

// Collective over MPI_COMM_WORLD.
std::unique_ptr<Library> open_library(const Job& job);

}  // namespace peers
