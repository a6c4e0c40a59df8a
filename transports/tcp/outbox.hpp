// The writing half of a connection: frames go straight to the socket, and queue when it is full.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory_resource>
#include <span>

#include "transports/tcp/buffer_pool.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::detail::tcp {

// How far one channel's messages have got.
struct Trail {
  int queued = 0;
  // The position in the stream at which the last one that was written ends.
  std::uint64_t end = 0;
};

struct Payload {
  const std::byte* data = nullptr;
  // Whether `data` stays as it is until written or recalled. If not, what must wait is copied.
  bool lasts = false;
  // Holds `data`, unless that is the caller's memory.
  Buffer owned;
};

class Outbox {
 public:
  Outbox(BufferPool& buffers, std::pmr::memory_resource& nodes)
      : buffers_(buffers), queue_(&nodes) {}

  // Until this, frames only queue.
  void start(int socket) { socket_ = socket; }
  // Negative unless it has started and is not shut.
  int socket() const { return socket_; }

  // Writes at once if nothing is queued. Credit overtakes queued frames. Only a message has a
  // trail.
  void post(const Frame& frame, Payload payload = {}, Trail* trail = nullptr);

  // Writes queued frames until the socket is full, and returns whether it took anything.
  bool write_queued();

  // Stops using the trail, and any memory lent with it. The messages still go out, from copies.
  void recall(Trail& trail);

  // Drops all that is queued or posted later. A failed write does this too, and leaves it to the
  // reading half to report the end once it has read what the peer sent.
  void shut() noexcept;

  bool is_shut() const { return shut_; }
  // The errno value of the write that failed, which the reading half no longer sees; or 0.
  int error() const { return error_; }
  bool empty() const { return queue_.empty(); }
  bool holds_credit() const { return queued_credits_ > 0; }
  std::uint64_t written() const { return written_; }

  // Whether the kernel has transmitted the stream up to this position. What it has not, it drops
  // when a packet from the peer finds the socket closed.
  bool transmitted(std::uint64_t position);

  // For an idle moment: asks the kernel now, once for each write, what transmitted() would ask it
  // later, when the caller has its reply and is in a hurry.
  void anticipate_flush();

  // Whether the peer's kernel has acknowledged every message, so that none needs sending again.
  bool acknowledged() const;

 private:
  struct Entry {
    Frame frame;
    Payload payload;
    Trail* trail = nullptr;
    // Bytes of the frame and its payload that are written.
    std::size_t done = 0;

    std::size_t left() const { return sizeof frame + frame.payload_bytes() - done; }
  };

  std::size_t write_alone(const Entry& entry);
  std::size_t write(std::span<iovec> parts);
  void advance(Entry& entry, std::size_t bytes);
  void keep_copy(Entry& entry);
  void pop() noexcept;

  int socket_ = -1;
  bool shut_ = false;
  int error_ = 0;
  BufferPool& buffers_;
  std::pmr::list<Entry> queue_;
  int queued_credits_ = 0;
  // Positions in the stream.
  std::uint64_t written_ = 0;
  std::uint64_t known_transmitted_ = 0;
  std::uint64_t last_message_end_ = 0;
  std::uint64_t anticipated_ = 0;
};

}  // namespace ringfold::detail::tcp
