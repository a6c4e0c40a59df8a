#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "ringfold/export.h"
#include "ringfold/types.hpp"

namespace ringfold {

namespace detail {
class Group;
}  // namespace detail

struct CallOptions {
  // Overrides the context's algorithm; all ranks must pass the same.
  std::string_view algorithm;
  // Overrides the context's timeout.
  std::optional<std::chrono::milliseconds> timeout;
};

// What one rank did in one call. The strings are static, and end in a null character.
struct CallReport {
  std::string_view algorithm;
  // The transports that link the group, such as "shm" or "shm+tcp"; "none" for one rank.
  std::string_view transport;
  // Payload that this rank sent, counted as it crossed, once for each receiving peer.
  std::uint64_t sent_bytes = 0;
  // The least that the busiest rank can send: for all-reduce, 2(N-1)/N of the elements, rounded up.
  std::uint64_t bound_bytes = 0;
};

// Totals over the calls that succeeded on this rank.
struct Statistics {
  std::uint64_t calls = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t bound_bytes = 0;
};

// A call in flight, which advances on the context's progress thread. Its buffers belong to the
// call until it has finished. Use a request from one thread at a time.
class RINGFOLD_API Request {
 public:
  // A request that has already finished.
  Request() noexcept;
  Request(Request&& other) noexcept;
  // Both wait for an unfinished call. An error is not lost: the communicator's next call raises it.
  Request& operator=(Request&& other) noexcept;
  ~Request();

  // Whether the call has finished. Throws its error if it failed.
  bool test();

  // Returns once the call has finished. Throws its error if it failed.
  CallReport wait();

 private:
  friend class Communicator;
  struct State;
  explicit Request(std::unique_ptr<State> state) noexcept;
  void finish() noexcept;

  std::unique_ptr<State> state_;
};

// A group of ranks that call collectives together: the same calls, in the same order, with the same
// count, type and operation. Copies refer to the same group and keep its context alive.
//
// Any thread may call; calls on one communicator run in the order they were made. A call refused
// for its arguments moves no data but keeps its place in that order, so ranks stay in step only if
// all of them were refused. Any other error is final: every later call throws it again. Once a
// call has ended, even with an error, nothing writes its buffers.
class RINGFOLD_API Communicator {
 public:
  // Refers to no group; every call on it throws.
  Communicator() noexcept = default;

  int rank() const;
  int size() const;

  // Leaves op(input of rank 0, ..., input of rank N-1) in every rank's output, element by element.
  // The two buffers are either the same or do not overlap.
  CallReport all_reduce(const ConstBuffer& input, const Buffer& output, Op op = Op::sum,
                        const CallOptions& options = {});
  CallReport all_reduce(const Buffer& data, Op op = Op::sum, const CallOptions& options = {}) {
    return all_reduce(data, data, op, options);
  }

  [[nodiscard]] Request all_reduce_async(const ConstBuffer& input, const Buffer& output,
                                         Op op = Op::sum, const CallOptions& options = {});
  [[nodiscard]] Request all_reduce_async(const Buffer& data, Op op = Op::sum,
                                         const CallOptions& options = {}) {
    return all_reduce_async(data, data, op, options);
  }

  // Ends this group's calls, present and future, on every rank, with ErrorCode::aborted.
  // Does not wait for other ranks. Safe while other threads are inside calls.
  void abort(std::string_view reason = {});

  Statistics statistics() const;

 private:
  friend class Context;
  explicit Communicator(std::shared_ptr<detail::Group> group) noexcept;
  detail::Group& group() const;

  std::shared_ptr<detail::Group> group_;
};

}  // namespace ringfold
