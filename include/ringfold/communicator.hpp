#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "ringfold/export.h"
#include "ringfold/request.hpp"
#include "ringfold/types.hpp"

namespace ringfold {

namespace detail {
class Group;
}

// Elements in each rank's share, by rank. The shares lie side by side in the buffer.
using Counts = std::span<const std::size_t>;

inline constexpr int kAnySource = -1;
inline constexpr int kAnyTag = -1;
inline constexpr int kNoColor = -1;
inline constexpr int kCurrentDevice = -1;

// The two sides of an exchange.
struct Outgoing {
  ConstBuffer data;
  int destination = 0;
  int tag = 0;
};
struct Incoming {
  Buffer data;
  int source = 0;
  int tag = 0;
};

// Totals over the calls that succeeded on this rank. A device call counts each time it has run.
struct Statistics {
  std::uint64_t calls = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t bound_bytes = 0;
};

struct ShrinkOptions {
  // Other ranks of the group to leave out without waiting for them, such as one that is stuck.
  // What any survivor lists counts for all.
  std::span<const int> exclude;
  // How long to wait for a living rank to call, if not the context's timeout.
  std::optional<std::chrono::milliseconds> timeout;
  // Ranks on other hosts that are left out without being known to have ended may be forming a
  // group of their own, beyond a broken network. So the survivors must outnumber them, or equal
  // them and include the lowest rank, unless all survivors set this.
  bool allow_minority = false;
};

// A group of ranks that call collectives together: the same calls, in the same order, with the same
// count, type, operation and root. Copies refer to the same group and keep its context alive.
//
// Any thread may call; collectives on one communicator run in the order they were made. One that is
// refused for its arguments moves no data but keeps its place in that order, so ranks stay in step
// only if all of them were refused. Any other error of a collective, a send or a receive ends the
// group: every later one throws it again, and only shrink() leads on. Once a call has ended, even
// with an error, nothing writes its buffers.
//
// Input and output do not overlap, unless the call is in place: they are the same buffer, or the
// one that holds a single share is this rank's share of the other. A buffer or counts that only the
// root needs are ignored on other ranks. Each call has an _async form that returns at once; only
// its buffers need to outlive that.
class RINGFOLD_API Communicator {
 public:
  // Refers to no group; every call on it throws.
  Communicator() noexcept = default;
  explicit operator bool() const noexcept { return group_ != nullptr; }

  // From 0 to size() - 1. These three also answer after an error.
  int rank() const;
  int size() const;
  // Each rank's number in the world, by which errors name it. Valid while the group lives.
  std::span<const int> world_ranks() const;

  // Every rank gets the reduction of all ranks' inputs, element by element.
  CallReport all_reduce(const ConstBuffer& input, const Buffer& output, Reduction op = {},
                        const CallOptions& options = {});
  CallReport all_reduce(const Buffer& data, Reduction op = {}, const CallOptions& options = {}) {
    return all_reduce(data, data, op, options);
  }

  // The root gets it.
  CallReport reduce(const ConstBuffer& input, const Buffer& output, Reduction op, int root,
                    const CallOptions& options = {});

  // Each rank gets its share of it.
  CallReport reduce_scatter(const ConstBuffer& input, const Buffer& output, Reduction op = {},
                            const CallOptions& options = {});
  CallReport reduce_scatter_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                              Reduction op = {}, const CallOptions& options = {});

  // Every rank gets the root's input.
  CallReport broadcast(const ConstBuffer& input, const Buffer& output, int root,
                       const CallOptions& options = {});
  CallReport broadcast(const Buffer& data, int root, const CallOptions& options = {}) {
    return broadcast(data, data, root, options);
  }

  // Every rank gets all ranks' inputs, side by side in rank order.
  CallReport all_gather(const ConstBuffer& input, const Buffer& output,
                        const CallOptions& options = {});
  CallReport all_gather_v(const ConstBuffer& input, const Buffer& output, Counts counts,
                          const CallOptions& options = {});

  // The root gets them.
  CallReport gather(const ConstBuffer& input, const Buffer& output, int root,
                    const CallOptions& options = {});
  CallReport gather_v(const ConstBuffer& input, const Buffer& output, Counts counts, int root,
                      const CallOptions& options = {});

  // Each rank gets its share of the root's input.
  CallReport scatter(const ConstBuffer& input, const Buffer& output, int root,
                     const CallOptions& options = {});
  CallReport scatter_v(const ConstBuffer& input, const Buffer& output, Counts counts, int root,
                       const CallOptions& options = {});

  // Share s of rank r's output is share r of rank s's input. In place, the two counts are equal.
  CallReport all_to_all(const ConstBuffer& input, const Buffer& output,
                        const CallOptions& options = {});
  CallReport all_to_all_v(const ConstBuffer& input, const Buffer& output, Counts input_counts,
                          Counts output_counts, const CallOptions& options = {});

  // Returns once every rank has called it.
  CallReport barrier(const CallOptions& options = {});

  // Takes a collective's place in the order, as a refused one does, and sends nothing. It is for a
  // binding that refuses a call itself: if other ranks did make that call, they get an error, and
  // not the data of this rank's next one.
  void skip() noexcept;

  // Sends and receives are independent of collectives. Tags are 0 or more. A receive takes the
  // oldest message that matches. A send may return before that, or may wait for it.
  CallReport send(const ConstBuffer& data, int destination, int tag = 0,
                  const CallOptions& options = {});
  // The message may be shorter than the buffer. If it is longer, or of another type, the receive
  // is refused and the message stays for a later one.
  CallReport receive(const Buffer& data, int source, int tag = 0, const CallOptions& options = {});

  // All of these sends and receives at once, so that none waits for another. A receive's buffer
  // that overlaps another buffer is refused on the host, and on a device makes the data of both
  // undefined. It has no _async form.
  CallReport exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives,
                      const CallOptions& options = {});

  [[nodiscard]] Request all_reduce_async(const ConstBuffer& input, const Buffer& output,
                                         Reduction op = {}, const CallOptions& options = {});
  [[nodiscard]] Request all_reduce_async(const Buffer& data, Reduction op = {},
                                         const CallOptions& options = {}) {
    return all_reduce_async(data, data, op, options);
  }
  [[nodiscard]] Request reduce_async(const ConstBuffer& input, const Buffer& output, Reduction op,
                                     int root, const CallOptions& options = {});
  [[nodiscard]] Request reduce_scatter_async(const ConstBuffer& input, const Buffer& output,
                                             Reduction op = {}, const CallOptions& options = {});
  [[nodiscard]] Request reduce_scatter_v_async(const ConstBuffer& input, const Buffer& output,
                                               Counts counts, Reduction op = {},
                                               const CallOptions& options = {});
  [[nodiscard]] Request broadcast_async(const ConstBuffer& input, const Buffer& output, int root,
                                        const CallOptions& options = {});
  [[nodiscard]] Request broadcast_async(const Buffer& data, int root,
                                        const CallOptions& options = {}) {
    return broadcast_async(data, data, root, options);
  }
  [[nodiscard]] Request all_gather_async(const ConstBuffer& input, const Buffer& output,
                                         const CallOptions& options = {});
  [[nodiscard]] Request all_gather_v_async(const ConstBuffer& input, const Buffer& output,
                                           Counts counts, const CallOptions& options = {});
  [[nodiscard]] Request gather_async(const ConstBuffer& input, const Buffer& output, int root,
                                     const CallOptions& options = {});
  [[nodiscard]] Request gather_v_async(const ConstBuffer& input, const Buffer& output,
                                       Counts counts, int root, const CallOptions& options = {});
  [[nodiscard]] Request scatter_async(const ConstBuffer& input, const Buffer& output, int root,
                                      const CallOptions& options = {});
  [[nodiscard]] Request scatter_v_async(const ConstBuffer& input, const Buffer& output,
                                        Counts counts, int root, const CallOptions& options = {});
  [[nodiscard]] Request all_to_all_async(const ConstBuffer& input, const Buffer& output,
                                         const CallOptions& options = {});
  [[nodiscard]] Request all_to_all_v_async(const ConstBuffer& input, const Buffer& output,
                                           Counts input_counts, Counts output_counts,
                                           const CallOptions& options = {});
  [[nodiscard]] Request barrier_async(const CallOptions& options = {});
  [[nodiscard]] Request send_async(const ConstBuffer& data, int destination, int tag = 0,
                                   const CallOptions& options = {});
  [[nodiscard]] Request receive_async(const Buffer& data, int source, int tag = 0,
                                      const CallOptions& options = {});

  // Collective. Ranks that give the same colour, 0 or more, form a new group, ordered by key and
  // then by rank. kNoColor gives an empty communicator.
  Communicator split(int color, int key = 0);

  // Collective. The same ranks, with an order of calls, tags and errors of their own.
  Communicator duplicate() { return split(0); }

  // A group of these ranks, in this order. Only they call it, and it sends nothing and waits for
  // nobody. A rank's n-th call with one list and one name meets the others' n-th call with the
  // same.
  Communicator subgroup(std::span<const int> ranks, std::string_view name = {});

  // Collective among the ranks that are left, whether or not the group has failed. It ends this
  // group, as abort() does, and returns a new one of the ranks that called in time, in their old
  // order. All that return get the same group, whoever dies meanwhile; a rank that dies too late to
  // be left out fails the new group's first call, and the rest shrink again. A rank that is left
  // out gets ErrorCode::aborted. Calls that were in flight may have succeeded on some ranks only.
  [[nodiscard]] Communicator shrink(const ShrinkOptions& options = {});

  // Collective. Ties this rank of the group to a CUDA device, links the ranks' devices and loads
  // the kernels. It succeeds on all ranks or throws on all; host calls work as before either way.
  // Groups that are split from this one need a call of their own.
  //
  // After it, a call whose options name a stream is a device call. Its buffers are memory that the
  // device can address. It returns once it is enqueued, has no _async form, and can be captured in
  // a graph. It has ended when the stream has passed it, even if it failed: ask check() before you
  // use the result. A group's device calls run one at a time, in order, whatever their streams, and
  // are independent of its host calls. A device receive takes its source's next device send, which
  // must have the same tag, type and count. The last copy of a communicator waits for what it
  // enqueued, and must outlive the replays of its graphs. docs/cuda.md has the details.
  void prepare_device(int device = kCurrentDevice);

  // Throws the error that has ended this group, here or, as far as word has come, on another rank.
  // Waits for no call.
  void check() const;

  // Ends this group's calls, present and future, on every rank, with ErrorCode::aborted.
  // Another rank learns of it when it next has to wait, or checks. Does not wait for other ranks.
  // Safe while other threads are inside calls.
  void abort(std::string_view reason = {});

  // Safe while other threads are inside calls.
  Statistics statistics() const;

 private:
  friend class Context;
  RINGFOLD_INTERNAL explicit Communicator(std::shared_ptr<detail::Group> group) noexcept;

  std::shared_ptr<detail::Group> group_;
};

}  // namespace ringfold
