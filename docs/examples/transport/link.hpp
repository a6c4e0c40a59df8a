// Many channels over one stream socket, in the simplest way that keeps the contract: every payload
// is copied, so nothing is ever on loan, and the receiver always reads on, so no channel holds up
// another.
#pragma once

#include <unistd.h>

#include <deque>
#include <map>
#include <ringfold/transport.hpp>
#include <utility>

namespace example {

namespace rt = ringfold::transport;

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

class Link final : public rt::Link {
 public:
  // Has the epoll instance report this link whenever pump() can do something.
  Link(Descriptor socket, int epoll);

  std::unique_ptr<rt::Channel> open(rt::ChannelId id) override;
  std::string_view gone() const override { return gone_ ? "closed its socket" : ""; }

  // Only the transport reads. A channel that did could use up the event that another channel is
  // about to sleep for.
  void pump();

 private:
  class End;

  struct Frame {
    enum Kind : std::uint32_t { message, credit, closed };
    rt::ChannelId channel;
    Kind kind;
    std::uint32_t bytes = 0;
    rt::Envelope envelope{};
  };

  struct Arrival {
    rt::Message message;
    std::vector<std::byte> payload;
  };

  // Kept from the first use at either end until both have closed the channel.
  struct State {
    std::deque<Arrival> arrivals;
    int credit = rt::kMinCredit;
    bool closed = false;
    bool peer_closed = false;
  };

  void post(const Frame& frame, const std::byte* payload = nullptr);
  void write_some();
  bool read_some();
  void take_frame();
  void watch(int operation);

  Descriptor socket_;
  int epoll_;
  bool gone_ = false;
  std::map<rt::ChannelId, State> channels_;

  std::deque<std::vector<std::byte>> unsent_;
  std::size_t written_ = 0;
  // The frame being read, and how much of it and its payload has come.
  Frame frame_{};
  std::vector<std::byte> payload_;
  std::size_t read_ = 0;
};

}  // namespace example
