#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "ringfold/transport.hpp"
#include "transports/shm/heap.hpp"
#include "transports/shm/region_cache.hpp"
#include "transports/shm/slot_pool.hpp"

namespace ringfold::detail::shm {

class Channel;

// What the links of one rank have in common.
struct Endpoint {
  SlotPool pool;
  // The channel that reserved a slot last and has not sent it; others may send the same slot.
  Channel* reserver = nullptr;
  // Channels with memory out on loan.
  std::vector<Channel*> lenders;
  Heap heap{pool.own_segment()};
  // How many peers this rank tries to link to.
  std::size_t peers = 0;
};

// The socket that carried the handshake stays open: a byte on it wakes the peer, and its end tells
// of the peer's.
class Link final : public transport::Link {
 public:
  // `process` is 0 if the peer is not visible in this process's PID namespace.
  Link(Endpoint& endpoint, int peer, Segment& segment, Descriptor socket, pid_t process);

  std::unique_ptr<transport::Channel> open(transport::ChannelId id) override;
  std::string_view gone() const override { return gone_; }

  Endpoint& endpoint() const { return endpoint_; }
  int peer() const { return peer_; }
  const Descriptor& socket() const { return socket_; }

  // Has no fence, which would delay every small message by a trip between cores; the sleeper makes
  // up for it in arm().
  void wake_peer() const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (header_.asleep.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      ring_doorbell();
    }
  }

  // Empties the socket. Returns false once the peer has gone.
  bool answer_doorbell();

  void mark_broken() { gone_ = "sent a message that is not valid"; }

  bool can_reach(const Slot& slot) const {
    return header_.lacks_segments.load(std::memory_order_relaxed) == 0 ||
           slot.name.owner == peer_ || slot.name.owner == endpoint_.pool.rank();
  }

  Ring& make_outbound(transport::ChannelId id);
  void retire_outbound(Ring& ring, std::uint64_t sent) noexcept;

  // Null until the peer has opened that channel. `version` starts at 0 and belongs to the caller.
  Ring* find_inbound(transport::ChannelId id, std::uint64_t& version) const;

  bool takes_loans() const { return takes_loans_; }
  bool takes_region_loans() const { return takes_region_loans_; }
  // A region loan is refused only after it has failed as a plain one too.
  void stop_lending(Carriage refused) {
    takes_loans_ = false;
    if (refused == Carriage::region_loan) takes_region_loans_ = false;
  }

  RegionCache& regions() { return regions_; }

  // Copies from the peer's own memory. Returns whether the kernel let it.
  bool read_loan(std::uint64_t address, std::byte* landing, std::size_t bytes) const;

 private:
  struct Retired {
    Ring* ring;
    std::uint64_t sent;
  };

  void ring_doorbell() const noexcept;
  void sweep_retired() noexcept;

  Endpoint& endpoint_;
  int peer_;
  Segment& segment_;
  SegmentHeader& header_;
  Descriptor socket_;
  pid_t process_;
  bool takes_loans_ = true;
  bool takes_region_loans_ = true;
  std::string_view gone_;
  std::size_t outbound_count_ = 0;
  std::vector<Retired> retired_;
  std::vector<Ring*> reusable_;
  RegionCache regions_;
};

}  // namespace ringfold::detail::shm
