// Framed messages over a non-blocking socket. No call here waits.
#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "base/pulse.hpp"
#include "bootstrap/protocol.hpp"

namespace ringfold::detail {

struct Frame {
  Message kind;
  std::string body;
};

// A frame as it is sent. Shared, so that an answer to all ranks is held once.
using Packet = std::shared_ptr<const std::string>;

Packet pack(Message kind, std::string_view body = {});

class Connection {
 public:
  Connection() = default;
  explicit Connection(Descriptor socket) : socket_(std::move(socket)) {}

  const Descriptor& socket() const { return socket_; }
  // What to poll for before calling flush() and receive() again.
  pollfd interest() const;

  // What cannot go at once waits for flush(). Sending on a broken connection does nothing, so that
  // the peer's last words can still be read.
  void send(Packet packet);
  void flush();
  bool flushed() const { return outbox_.empty(); }

  // The next frame, if all of it has come. Throws on what is no frame or is longer than `limit`.
  std::optional<Frame> receive(std::size_t limit);
  // Whether receive() has met the end of the stream.
  bool ended() const { return ended_; }

  // In each of the watch's rounds. Ends the stream if the peer's host has stopped answering.
  void check_pulse(const PulseWatch& watch);
  // Whether it has ended for want of an answer.
  bool cut_off() const { return cut_off_; }

 private:
  std::optional<Frame> take_frame(std::size_t limit);

  Descriptor socket_;
  std::vector<Packet> outbox_;
  std::size_t sent_ = 0;  // Of the first packet.
  std::string inbox_;
  Pulse pulse_;
  bool ended_ = false;
  bool cut_off_ = false;
};

}  // namespace ringfold::detail
