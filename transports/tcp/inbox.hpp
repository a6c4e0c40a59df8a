// The reading half of a connection: cuts the stream into frames and steers each payload to its
// place.
//
// A payload that comes whole with its frame is copied out of a small read-ahead buffer. At any
// other the inbox pauses, which gives the receiver a chance to say where it should land.
#pragma once

#include <cstddef>
#include <vector>

#include "ringfold/transport.hpp"
#include "transports/tcp/buffer_pool.hpp"
#include "transports/tcp/protocol.hpp"

namespace ringfold::detail::tcp {

// A message whose frame has been read. Its `data` is set once the payload is whole.
struct Arrival {
  transport::Message message;
  Buffer owned;
};

class Inbox {
 public:
  class Owner {
   public:
    // Returns the record of a message, or null if there is none or its payload is to be dropped.
    virtual Arrival* on_frame(const Frame& frame) = 0;
    // The stream has ended, with this errno value or 0.
    virtual void on_end(int error) = 0;

   protected:
    ~Owner() = default;
  };

  Inbox(BufferPool& buffers, Owner& owner) : buffers_(buffers), owner_(owner) {}

  // Until this, there is nothing to read.
  void start(int socket);

  // Reads until the socket is empty or the inbox pauses, and returns whether anything happened.
  bool read();

  // The message whose payload is under way, or null.
  const Arrival* arriving() const { return arriving_; }
  bool paused() const { return arriving_ != nullptr && place_ == nullptr; }

  // Sends the arriving payload, with what has come of it, to `landing`. Null means wherever it is
  // going already, or else a pooled buffer.
  void steer(std::byte* landing);

  // Drops the rest of the arriving payload.
  void abandon() noexcept;

  // Reads no more. May be called from the owner's functions.
  void shut() noexcept;

 private:
  void parse();
  void consume_payload();
  void count_payload(std::size_t bytes);

  int socket_ = -1;
  BufferPool& buffers_;
  Owner& owner_;

  Arrival* arriving_ = nullptr;
  std::byte* place_ = nullptr;
  // Bytes of the present payload that are yet to be placed or dropped.
  std::size_t missing_ = 0;

  // Unparsed bytes lie in [begin_, end_). The odd byte lets the read of a 16 KiB message fall
  // short, which shows without a second read that the socket is empty.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  static constexpr std::size_t kAheadBytes = sizeof(Frame) + (16 << 10) + 1;
  std::vector<std::byte> ahead_;
};

}  // namespace ringfold::detail::tcp
