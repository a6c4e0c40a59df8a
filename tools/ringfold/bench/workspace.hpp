// One rank's two buffers in one context, and the calls that use them.
#pragma once

#include <memory>

#include "bench/layout.hpp"
#include "bench/reference.hpp"
#include "ringfold/context.hpp"

namespace ringfold::cli {

// One size of one collective, as this rank sees it.
struct Problem {
  const Collective& collective;
  const Reference& reference;
  Layout layout;
  DataType type;
  Reduction op;
  int root;
};

class Workspace {
 public:
  Workspace(const Context& context, std::uint64_t bytes, bool from_allocator);

  Communicator& world() { return world_; }

  // The call refers to `problem` and `algorithm`.
  Call call(const Problem& problem, bool in_place, std::string_view algorithm) const;

  // Makes the buffers fit for any number of calls, in place or not.
  void fill_for_timing(const Problem& problem, std::size_t total);

  // Makes one call on fresh data. Returns how many elements on this rank are then wrong.
  std::uint64_t check(const Problem& problem, bool in_place, std::string_view algorithm,
                      std::uint64_t seed);

 private:
  Buffer input(const Problem& problem, bool in_place) const;
  Buffer output(const Problem& problem, bool in_place) const;

  Communicator world_;
  std::shared_ptr<void> input_;
  // Calls in place use this one alone.
  std::shared_ptr<void> output_;
};

}  // namespace ringfold::cli
