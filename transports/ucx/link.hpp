// The endpoint to one peer, and the channels that share it.
//
// A receiver has room for all that its credit allows, and takes in every payload before long, even
// if nobody asks for it. So no channel holds up another, and a transfer to or from a living peer
// always ends, which is how memory is got back although UCX cannot cancel a transfer.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/clock.hpp"
#include "transports/ucx/protocol.hpp"
#include "transports/ucx/staging.hpp"

namespace ringfold::detail::ucx {

class Hub;

// What a rank tells its peers.
struct Address {
  std::string host;
  std::uint16_t port = 0;
  Nonce challenge{};
  std::string worker;

  std::string pack() const;
  // Throws if it is garbled.
  static Address unpack(std::string_view bytes);
};

// Which of the detached payloads that the engine might yet give a landing to are taken into
// staging.
enum class Claim { none, overdue, all };

class UcxLink final : public transport::Link {
 public:
  UcxLink(Hub& hub, int peer, Address address);

  std::unique_ptr<transport::Channel> open(transport::ChannelId id) override;
  std::string_view gone() const override;
  bool may_be_alive() const override { return !gone().empty() && silent_; }
  void expect() override;

  // The rest is for the hub, and so under its lock.

  // These do nothing the second time. The endpoint is made once the peer has greeted.
  void dial();
  void make_endpoint();
  // Whether a frame has come through, and whether the peer also has all of this side's.
  bool heard() const { return heard_; }
  bool proved() const { return heard_ && confirmed_ >= wanted_; }

  void take(const Worker::Probed& frame);
  // Returns whether anything moved.
  bool advance(Claim claim);
  // Whether the hub must go on calling advance(). If not, the link will ask again when it must.
  bool stays_busy();

  // Has the hub call finish(), once it has taken in what the peer sent. The first reason stands.
  // A silent peer may be alive.
  void end(std::string how, bool silent = false) noexcept;
  // For a peer that has not been heard in time.
  void give_up();
  // The peer has answered a knock.
  void note_running();
  // The lifeline knows better than UCX what became of the peer.
  void end_by_lifeline(std::string how, bool silent) noexcept;
  bool awaits_lifeline() const { return ended_by_ucx_; }
  bool ending() const { return phase_ >= Phase::ending; }
  // From then on, UCX gives back the caller's memory without the peer's help.
  void finish();
  // Cuts the endpoint, if finish() has left it open.
  void cut();
  bool holds_callers_memory();
  bool has_requests_out();
  void declare_gone() { gone_.store(true, std::memory_order_release); }

 private:
  class End;

  enum class Phase { unused, dialling, open, ending, finished };

  struct Arrival {
    transport::Message message;
    Buffer buffer;
    // The rest is for a detached payload, which is unclaimed while it has no place.
    ucp_tag_t tag = 0;
    std::byte* place = nullptr;
    Request receipt;

    bool unclaimed() const { return message.data == nullptr && place == nullptr; }
    bool landing() { return buffer == nullptr && receipt.pending(); }
  };

  // Made by open() or by the peer's first frame, and kept until both sides have closed.
  struct ChannelState {
    std::list<Arrival> arrivals;
    Credit credit;
    // Released here, but not yet returned to the peer.
    std::uint32_t owed = 0;
    // Detached payloads that are being sent, and how many of them from lent memory.
    int leaving = 0;
    int loans = 0;
    // The serial number that a flush must confirm.
    std::uint64_t mark = 0;
    // Whether the last fetch gave a landing, and when the engine last had the chance to.
    bool lands = true;
    Deadline attended;
    bool has_unclaimed = false;
    bool has_sent = false;
    bool cancelled = false;
    bool closed = false;
    bool peer_closed = false;
  };

  // A frame or a detached payload on its way out. It is started once the peer has been heard.
  struct Departure {
    Memory memory;
    // Null if the memory is lent.
    Buffer buffer;
    ucp_tag_t tag = 0;
    // Of a frame.
    std::uint64_t serial = 0;
    // Of a payload, until its channel closes.
    ChannelState* channel = nullptr;
    Request request;
  };

  struct IncomingFrame {
    Buffer buffer;
    std::size_t payload_bytes = 0;
    Request receipt;
  };

  void begin();
  void start(Departure& departure);
  void hear();
  void make_busy() noexcept;
  void fail(ucs_status_t status) noexcept;

  // `buffer` holds the payload, if that is attached. Returns the frame's serial number.
  std::uint64_t post(const Frame& frame, Buffer buffer = {});
  void post_detached(ChannelState& channel, const Memory& memory, Buffer buffer);
  void close_channel(transport::ChannelId id);
  bool retire_departures();
  // Starts a flush, if none is out and one could confirm `serial` now.
  void seek_confirmation(std::uint64_t serial);

  bool deliver_frames();
  void deliver(IncomingFrame& incoming);
  void claim(Arrival& arrival, std::byte* landing);
  bool claim_waiting(Claim claim);
  void drop_arrivals(ChannelState& channel);

  Hub& hub_;
  int peer_;
  Address address_;
  Phase phase_ = Phase::unused;
  bool heard_ = false;
  bool busy_ = false;
  bool ended_by_ucx_ = false;
  bool silent_ = false;
  std::atomic<bool> gone_ = false;
  std::string how_;
  // A peer that UCX does not reach is given up only if it is seen to run, twice: it may be stopped.
  Deadline knock_at_ = Deadline::max();
  bool seen_running_ = false;
  ucp_ep_h endpoint_ = nullptr;
  // The endpoint from finish() until it is cut.
  ucp_ep_h abandoned_ = nullptr;
  Request closing_;

  std::unordered_map<transport::ChannelId, ChannelState> channels_;
  // Closed while the link was unused, so that the peer has yet to hear of it.
  std::vector<transport::ChannelId> closed_unsaid_;

  std::list<Departure> frames_out_;
  std::list<Departure> payloads_out_;
  std::uint32_t payloads_sent_ = Tags::kFirstPayload;
  // Serial numbers count frames as they are posted, and detached payloads as their sends end.
  std::uint64_t serial_ = 0;
  std::uint64_t wanted_ = 0;
  std::uint64_t confirming_ = 0;
  std::uint64_t confirmed_ = 0;
  Request flush_;

  std::list<IncomingFrame> frames_in_;
  std::uint32_t payloads_heard_of_ = Tags::kFirstPayload;
  std::vector<ChannelState*> with_unclaimed_;
  // Of cancelled channels. Their senders wait for them all the same.
  std::list<Arrival> dropped_;
};

}  // namespace ringfold::detail::ucx
