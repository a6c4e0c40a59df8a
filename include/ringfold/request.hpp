// What calls take and give, besides their buffers.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "ringfold/export.h"

struct CUstream_st;

namespace ringfold {

namespace detail {
struct PendingCall;
}

// A cudaStream_t. Null is the legacy default stream.
using Stream = CUstream_st*;

struct CallOptions {
  // Overrides the context's algorithm; all ranks must pass the same.
  std::string_view algorithm;
  // Overrides the context's timeout.
  std::optional<std::chrono::milliseconds> timeout;
  // Makes it a device call: see Communicator::prepare_device().
  std::optional<Stream> stream;
};

// What one rank did in one call. The strings are static, and end in a null character.
struct CallReport {
  std::string_view algorithm;
  // Those that link this rank to the group, such as "shm" or "shm+tcp"; "none" for one rank.
  std::string_view transport;
  // Payload that this rank sent, counted as it crossed, once for each receiving peer. It is 0
  // for a device call, which has yet to run: see Communicator::statistics().
  std::uint64_t sent_bytes = 0;
  // The least that the busiest rank can send: for all-reduce, 2(N-1)/N of the elements, rounded up.
  // Where a rank knows only its own counts, it is the least that this rank can send.
  std::uint64_t bound_bytes = 0;

  // After a receive: who sent the message, its tag, and how many elements it had.
  int source = -1;
  int tag = -1;
  std::size_t count = 0;
};

// A call in flight, which advances on the context's progress thread. Its buffers belong to the
// call until it has finished or its request is gone. Use a request from one thread at a time.
//
// Dropping an unfinished request is safe. A collective is waited for, and if it fails, the
// communicator's next call raises the error. A receive that has met no message is withdrawn. A send
// that has met no receive is copied, and stays on offer while the communicator lives.
class RINGFOLD_API Request {
 public:
  // A request that has already finished, as has one that was moved from.
  Request() noexcept;
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  ~Request();

  // Whether the call has finished. Throws its error if it failed.
  bool test();

  // Returns once the call has finished. Throws its error if it failed.
  CallReport wait();

  // As test(), but first waits for up to about `patience`. A call that has not finished goes on.
  bool wait_for(std::chrono::milliseconds patience);

 private:
  friend struct detail::PendingCall;
  RINGFOLD_INTERNAL explicit Request(std::unique_ptr<detail::PendingCall> call) noexcept;

  std::unique_ptr<detail::PendingCall> call_;
};

// Calls that are all started before any is waited for form a group that cannot deadlock, in
// whatever order each rank starts its sends, its receives and its calls on different
// communicators. Waits for all of them, then throws the first error, if any.
RINGFOLD_API void wait_all(std::span<Request> requests);

}  // namespace ringfold
