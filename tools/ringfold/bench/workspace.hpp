// One rank's two buffers in one context, and the calls that use them.
#pragma once

#include "bench/device.hpp"
#include "bench/layout.hpp"
#include "bench/reference.hpp"

namespace ringfold::cli {

// One size of one collective, as this rank sees it.
struct Problem {
  const Collective& collective;
  const Reference& reference;
  Layout layout;
  DataType type;
  Reduction op;
  int root;
  // Elements in the larger buffer.
  std::size_t total;

  std::size_t bytes() const { return total * size_of(type); }
};

class Workspace {
 public:
  Workspace(const Context& context, Device& device, std::uint64_t bytes);

  Communicator& world() { return world_; }

  // The call refers to `problem` and `algorithm`.
  Call call(const Problem& problem, bool in_place, std::string_view algorithm) const;

  // Makes the buffers fit for any number of calls, in place or not.
  void fill_for_timing(const Problem& problem);

  // Has `run` make one call on fresh data. Returns how many elements on this rank are then wrong.
  std::uint64_t check(const Problem& problem, bool in_place, std::uint64_t seed,
                      const std::function<void()>& run);

 private:
  // One of a Memory's two addresses.
  using View = void* Memory::*;

  Buffer input(const Problem& problem, bool in_place, View view) const;
  Buffer output(const Problem& problem, bool in_place, View view) const;

  Communicator world_;
  Device& device_;
  Memory input_;
  // Calls in place use this one alone.
  Memory output_;
};

}  // namespace ringfold::cli
