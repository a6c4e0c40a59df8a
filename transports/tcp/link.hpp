// One peer, and the channels that share it.
//
// A receiver has room for all that its credit allows, so it can always read on, and no channel
// holds up another. Channels look only at what has been read; reading is the transport's progress.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <memory_resource>
#include <string>
#include <unordered_map>

#include "base/descriptor.hpp"
#include "ringfold/transport.hpp"
#include "transports/tcp/buffer_pool.hpp"
#include "transports/tcp/inbox.hpp"
#include "transports/tcp/line.hpp"
#include "transports/tcp/outbox.hpp"

namespace ringfold::detail::tcp {

class TcpLink;

// What the links of one transport share.
struct Hub {
  // Level-triggered. An event's data points to its link, or is null for the switchboard.
  Descriptor epoll;
  BufferPool buffers;
  std::pmr::unsynchronized_pool_resource nodes;

  // While set, no link reads, or writes from its queue: that could use up the event that a channel
  // tried earlier is about to sleep for.
  bool armed = false;
  int links_awaiting_room = 0;
  // A link on which a channel found nothing since the last progress, and whether there were others.
  TcpLink* awaited = nullptr;
  bool several_awaited = false;
};

class TcpLink final : public transport::Link, private Inbox::Owner, private Line::Owner {
 public:
  TcpLink(const transport::Peer& peer, Switchboard& switchboard, Hub& hub);
  ~TcpLink() override;

  std::unique_ptr<transport::Channel> open(transport::ChannelId id) override;
  std::string_view gone() const override { return gone_; }
  bool may_be_alive() const override { return silent_; }
  void expect() override;

  bool established() const { return line_.established(); }
  // It has been established, though it may have ended since.
  bool has_greeted() const { return greeted_; }
  // Returns whether it was dialling, and so may have moved.
  bool go_on_dialling();
  void check_pulse() { line_.check_pulse(); }
  const std::string& peers_listener() const { return line_.peers_listener(); }
  void end(std::string how, bool silent = false) noexcept;

  // These return whether anything moved. read() stops at a payload that nobody has asked for yet;
  // read_on() first gives such a payload a pooled buffer.
  bool read() { return inbox_.read(); }
  bool read_on();
  bool write();

  void anticipate_flush() { outbox_.anticipate_flush(); }
  bool acknowledged() const { return line_.unused() || outbox_.acknowledged(); }

  // Stops waking the transport for flushes that were asked about while it was armed.
  void forget_flushes();

 private:
  class End;

  // Made by open() or by the peer's first frame, and kept until both sides have closed.
  struct ChannelState {
    explicit ChannelState(std::pmr::memory_resource* nodes) : arrivals(nodes) {}

    std::pmr::list<Arrival> arrivals;
    Trail trail;
    std::uint32_t credit = kWindow;
    std::uint32_t peer_credit = kWindow;
    // Released here, but not yet returned to the peer.
    std::uint32_t owed = 0;
    bool cancelled = false;
    bool closed = false;
    bool peer_closed = false;
  };

  Arrival* on_frame(const Frame& frame) override;
  void on_end(int error) override;
  void read_from(int socket) override;
  void write_to(int socket) override;
  void on_failure(std::string how, bool silent) override;

  ChannelState& state_of(transport::ChannelId id);
  void post(const Frame& frame, Payload payload = {}, Trail* trail = nullptr);
  bool flushed(const Trail& trail);
  void note_awaited();
  void watch_for_room();

  Hub& hub_;
  Line line_;
  bool reached_ = false;
  bool greeted_ = false;
  bool ended_ = false;
  bool silent_ = false;
  std::string gone_;
  std::pmr::unordered_map<transport::ChannelId, ChannelState> channels_;

  // The earliest position in the stream whose transmission must wake the transport, or 0.
  std::uint64_t flush_goal_ = 0;
  // What the kernel was last told.
  int unsent_mark_ = 0;
  bool awaiting_room_ = false;

  Outbox outbox_;
  Inbox inbox_;
};

}  // namespace ringfold::detail::tcp
